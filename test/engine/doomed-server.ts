// The server, but SIGUSR2 ruins its data and ends its storage thread.
import { rmSync, writeFileSync } from "node:fs";
import { main } from "../../src/cli/main.ts";
import { StorageThread } from "../../src/embedded/storage/thread.ts";
import { runtime } from "../support/runtime.ts";

const { open } = StorageThread;
StorageThread.open = async (...details) => {
  const storage = await open(...details);
  process.on("SIGUSR2", () => {
    rmSync(storage.name);
    writeFileSync(storage.name, "");
    void storage.worker.terminate();
  });
  return storage;
};
await main(runtime);
