import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { SETTINGS } from "../../src/server/settings.ts";

function readYaml(file: string) {
  const parse = `console.log(JSON.stringify(Bun.YAML.parse(await Bun.file("${file}").text())))`;
  return JSON.parse(execFileSync("node_modules/.bin/bun", ["-e", parse], { encoding: "utf8" }));
}

function manifest(name: string) {
  const objects = readYaml(`deploy/kubernetes/${name}.yaml`);
  const specOf = (wanted: string) => objects.findLast(({ kind }) => kind === wanted).spec;
  const pod = objects[0].spec.template.spec;
  return { objects, specOf, pod, container: pod.containers[0] };
}

const defaultOf = (wanted: string) => SETTINGS.find(({ key }) => key === wanted)?.fallback;

for (const [name, served] of [
  ["gateway", ["port", "wsPort"]],
  ["embedded", ["port", "wsPort", "grpcPort"]],
  ["group", ["port", "wsPort", "grpcPort", "adminPort"]],
] as const) {
  test(`the ${name} manifest sets only real settings and serves the default ports`, () => {
    const { specOf, container } = manifest(name);
    for (const { name } of container.env)
      assert.ok(
        SETTINGS.some(({ variable }) => variable === name),
        name,
      );
    const ports = new Map(container.ports.map(({ name, containerPort }) => [name, containerPort]));
    assert.deepEqual([...ports.values()], [...new Set([...served, "adminPort"])].map(defaultOf));
    assert.deepEqual(
      specOf("Service").ports.map(({ port, targetPort }) => [port, ports.get(targetPort)]),
      served.map((key) => [defaultOf(key), defaultOf(key)]),
    );
  });
}

test("the embedded manifest never runs two servers on one data folder", () => {
  const { replicas, strategy } = manifest("embedded").specOf("Deployment");
  assert.deepEqual([replicas, strategy], [1, { type: "Recreate" }]);
});

test("the embedded manifest keeps its data, and has as much room for a backup's copy", () => {
  const { objects, pod, container } = manifest("embedded");
  const env = Object.fromEntries(container.env.map(({ name, value }) => [name, value]));
  const writableAt = (path: string) => {
    const mount = container.volumeMounts.find(({ mountPath, readOnly }) => mountPath === path && !readOnly);
    assert.ok(mount, `nothing can be written in ${path}`);
    return pod.volumes.find(({ name }) => name === mount.name);
  };
  const claim = objects.find(({ kind }) => kind === "PersistentVolumeClaim");
  assert.equal(writableAt(env.STOMPGATE_DATA_DIR).persistentVolumeClaim.claimName, claim.metadata.name);
  assert.deepEqual(writableAt(env.TMPDIR ?? "/tmp").emptyDir, { sizeLimit: claim.spec.resources.requests.storage });
});

test("the group's manifest counts a standby as ready, and sends clients through a proxy that knows every server", () => {
  const { objects, specOf, container } = manifest("group");
  const { serviceName, selector } = specOf("StatefulSet");
  const servers = objects.find(({ kind, metadata }) => kind === "Service" && metadata.name === serviceName).spec;
  const proxy = specOf("Deployment").template;
  assert.equal(container.readinessProbe.httpGet.path, "/ready?standby=ok");
  assert.deepEqual([servers.selector, servers.publishNotReadyAddresses], [selector.matchLabels, true]);
  assert.deepEqual(specOf("Service").selector, proxy.metadata.labels);
  assert.ok(proxy.spec.containers[0].env.find(({ name }) => name === "SERVERS").value.startsWith(`${serviceName}.`));
});

test("the Compose file sets only real settings, and its proxy knows both servers", () => {
  const { one, two, haproxy } = readYaml("deploy/compose/compose.yaml").services;
  const variables = SETTINGS.map(({ variable }) => variable);
  for (const { environment, networks } of [one, two]) {
    for (const name of Object.keys(environment)) assert.ok(variables.includes(name), name);
    assert.deepEqual(networks.default.aliases, [haproxy.environment.SERVERS]);
  }
  assert.notDeepEqual(one.volumes, two.volumes);
});
