# Three stateless gateways in front of a KubeMQ cluster. Set the image and KUBEMQ_ADDRESS, and make the secret first:
#   kubectl create secret generic stompgate --from-file=users --from-literal=admin-token="$(openssl rand -hex 32)"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: stompgate
spec:
  replicas: 3
  selector:
    matchLabels: { app: stompgate }
  template:
    metadata:
      labels: { app: stompgate }
    spec:
      # Kubernetes would otherwise set STOMPGATE_PORT and the like for the service below.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app: stompgate }
      containers:
        - name: stompgate
          image: stompgate:0.1.0
          env:
            - { name: KUBEMQ_ADDRESS, value: "kubemq-cluster-grpc.kubemq:50000" }
            - { name: STOMPGATE_HOST, value: "0.0.0.0" }
            - { name: STOMPGATE_USERS_FILE, value: /etc/stompgate/users }
            - { name: STOMPGATE_MAX_BUFFERED_BYTES, value: "268435456" }
            - name: STOMPGATE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: stompgate, key: admin-token }
            - name: KUBEMQ_TOKEN
              valueFrom:
                secretKeyRef: { name: stompgate, key: kubemq-token, optional: true }
          ports:
            - { name: stomp, containerPort: 61613 }
            - { name: websocket, containerPort: 15674 }
            - { name: admin, containerPort: 61680 }
          livenessProbe:
            httpGet: { path: /health, port: admin }
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /ready, port: admin }
            periodSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 256Mi }
            limits: { memory: 1536Mi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: users, mountPath: /etc/stompgate, readOnly: true }
      volumes:
        - name: users
          secret:
            secretName: stompgate
            items: [{ key: users, path: users }]
---
apiVersion: v1
kind: Service
metadata:
  name: stompgate
spec:
  selector: { app: stompgate }
  ports:
    - { name: stomp, port: 61613, targetPort: stomp }
    - { name: websocket, port: 15674, targetPort: websocket }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stompgate
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app: stompgate }
