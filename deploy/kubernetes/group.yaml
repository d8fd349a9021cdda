# A group of two servers behind two HAProxys. Set the image and the sizes, and make these first:
#   kubectl create secret generic stompgate --from-file=users --from-file=postgres-url \
#     --from-literal=admin-token="$(openssl rand -hex 32)"
#   kubectl create configmap stompgate-proxy --from-file=deploy/compose/haproxy.cfg
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: stompgate
spec:
  replicas: 2
  serviceName: stompgate-servers
  # Otherwise an older pod, which stops once the data has been upgraded, could keep the update from reaching it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: { app: stompgate }
  template:
    metadata:
      labels: { app: stompgate }
    spec:
      # Kubernetes would otherwise set STOMPGATE_PORT and the like for the service below.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 75
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: { app: stompgate }
      containers:
        - name: stompgate
          image: stompgate:0.1.0
          env:
            - { name: STOMPGATE_HOST, value: "0.0.0.0" }
            - { name: STOMPGATE_DATA_DIR, value: /data }
            - { name: STOMPGATE_USERS_FILE, value: /etc/stompgate/users }
            - { name: STOMPGATE_MAX_BUFFERED_BYTES, value: "268435456" }
            - name: STOMPGATE_POSTGRES_URL
              valueFrom:
                secretKeyRef: { name: stompgate, key: postgres-url }
            - name: STOMPGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: stompgate, key: admin-token }
          ports:
            - { name: stomp, containerPort: 61613 }
            - { name: websocket, containerPort: 15674 }
            - { name: grpc, containerPort: 50000 }
            - { name: admin, containerPort: 61680 }
          livenessProbe:
            httpGet: { path: /health, port: admin }
            timeoutSeconds: 5
          # Plain /ready fails on a standby, and an update would wait for it for ever. This passes on a standby that could
          # take over, so the update goes on only then. HAProxy finds the active server.
          readinessProbe:
            httpGet: { path: "/ready?standby=ok", port: admin }
            periodSeconds: 2
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1536Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: backup, mountPath: /tmp }
            - { name: users, mountPath: /etc/stompgate, readOnly: true }
      volumes:
        # A new pod rebuilds its folder from PostgreSQL. A snapshot is made here too, in up to twice the room of the data.
        - name: data
          emptyDir: { sizeLimit: 30Gi }
        # A backup is made here, in up to twice the room of the data.
        - name: backup
          emptyDir: { sizeLimit: 10Gi }
        - name: users
          secret:
            secretName: stompgate
            items: [{ key: users, path: users }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stompgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: stompgate }
---
# Names every server, for HAProxy and Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: stompgate-servers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app: stompgate }
  ports:
    - { name: admin, port: 61680, targetPort: admin }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stompgate-proxy
spec:
  replicas: 2
  selector:
    matchLabels: { app: stompgate-proxy }
  template:
    metadata:
      labels: { app: stompgate-proxy }
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 99
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: { app: stompgate-proxy }
      containers:
        - name: haproxy
          image: haproxy:3.0
          env:
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            # HAProxy does not use the search list, so the name must be whole.
            - { name: SERVERS, value: "stompgate-servers.$(NAMESPACE).svc.cluster.local" }
          ports:
            - { name: stomp, containerPort: 61613 }
            - { name: websocket, containerPort: 15674 }
            - { name: grpc, containerPort: 50000 }
            - { name: admin, containerPort: 61680 }
          resources:
            requests: { cpu: 100m, memory: 64Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: configuration, mountPath: /usr/local/etc/haproxy, readOnly: true }
      volumes:
        - name: configuration
          configMap: { name: stompgate-proxy }
---
apiVersion: v1
kind: Service
metadata:
  name: stompgate
spec:
  selector: { app: stompgate-proxy }
  ports:
    - { name: stomp, port: 61613, targetPort: stomp }
    - { name: websocket, port: 15674, targetPort: websocket }
    - { name: grpc, port: 50000, targetPort: grpc }
    - { name: admin, port: 61680, targetPort: admin }
