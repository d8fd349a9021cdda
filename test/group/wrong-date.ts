// Preloaded into a server. Its date is wrong by WRONG_DATE_MS, and each SIGUSR2 makes it as wrong the other way.
const trueDate = Date.now;
let offset = Number(process.env.WRONG_DATE_MS ?? 0);
Date.now = () => trueDate() + offset;
process.on("SIGUSR2", () => {
  offset = -offset;
});
