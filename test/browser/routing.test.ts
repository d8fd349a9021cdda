import assert from "node:assert/strict";
import { test } from "node:test";
import { startAdmin } from "../admin/support.ts";
import { needsBrowser } from "../support/browser.ts";
import { binding, definitionsFileOf, exchange, inHost, queue } from "../support/definitions.ts";
import { button, card, link, openDashboard, shows, showsMessages } from "./support.ts";

test("the Routing page draws a host's bindings, and says where a message would go", needsBrowser, async (t) => {
  const definitions = inHost("shop", {
    exchanges: [exchange("orders", "topic", { "alternate-exchange": "rest" }), exchange("rest", "headers")],
    queues: [queue("jobs"), queue("<b>eu")],
    bindings: [binding("orders", "jobs", "order.*"), binding("rest", "<b>eu", "", { region: "eu" })],
  });
  const admin = await startAdmin(t, { profile: "rabbitmq", definitionsFile: definitionsFileOf(t, definitions) });
  const page = await openDashboard(t, admin);
  await link(page, "Routing").click();
  await page.getByText("Nothing is bound").waitFor();
  await page.getByRole("combobox", { name: "Virtual host" }).selectOption("shop");
  const nodes = (which: string) => page.locator(`.graph a${which} text:not(.note)`);
  await shows(nodes(""), ["orders", "shop:jobs", "rest", "shop:<b>eu"]);

  const question = card(page, "Where would this message go?");
  await question.getByLabel("Routing key").fill("other");
  await button(question, "Show the route").click();
  await question.getByText("no queue and no subscriber").waitFor();
  await question.getByLabel("Headers, one to a line").fill("region: eu");
  await button(question, "Show the route").click();
  await shows(nodes(".lit"), ["orders", "rest", "shop:<b>eu"]);
  assert.equal(await page.locator(".graph b").count(), 0);

  await link(page, "Send").click();
  await page.getByLabel("Virtual host").fill("shop");
  await page.getByLabel("Channel or destination").fill("/exchange/orders/order.new");
  await page.getByRole("textbox", { name: "Body" }).fill("hello");
  await button(page, "Send").click();
  await link(page, "shop:/exchange/orders/order.new").waitFor();
  await link(page, "Channels").click();
  await link(page, "shop:jobs").click();
  await showsMessages(page, ["hello"]);
});
