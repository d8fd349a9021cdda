import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { test } from "node:test";
import { SETTINGS } from "../../src/server/settings.ts";

function manifest(name: string) {
  const parse = `console.log(JSON.stringify(Bun.YAML.parse(await Bun.file("deploy/kubernetes/${name}.yaml").text())))`;
  const objects = JSON.parse(execFileSync("node_modules/.bin/bun", ["-e", parse], { encoding: "utf8" }));
  const specOf = (wanted: string) => objects.find(({ kind }) => kind === wanted).spec;
  const pod = specOf("Deployment").template.spec;
  return { objects, specOf, pod, container: pod.containers[0] };
}

const defaultOf = (wanted: string) => SETTINGS.find(({ key }) => key === wanted)?.fallback;

for (const [name, served] of [
  ["gateway", ["port", "wsPort"]],
  ["embedded", ["port", "wsPort", "grpcPort"]],
] as const) {
  test(`the ${name} manifest sets only real settings and serves the default ports`, () => {
    const { specOf, container } = manifest(name);
    for (const { name } of container.env)
      assert.ok(
        SETTINGS.some(({ variable }) => variable === name),
        name,
      );
    const ports = new Map(container.ports.map(({ name, containerPort }) => [name, containerPort]));
    assert.deepEqual([...ports.values()], [...served, "adminPort"].map(defaultOf));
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
