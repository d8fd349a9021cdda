const find = (selector) => document.querySelector(selector);
const { user, feeds } = await (await fetch("/me")).json();
find(user ? "main" : "#login").hidden = false;
if (user) follow();

function follow() {
  let lastSequence = 0;
  const show = ({ headers, body }) => {
    lastSequence = Number(headers["kubemq-sequence"]);
    const item = document.createElement("li");
    // The server sets stompgate-user, so no sender can pass for another.
    item.textContent = `${headers["stompgate-user"] ?? "The site"}: ${body}`;
    find("#feed").append(item);
  };
  const showState = (state) => {
    find("#state").textContent = state;
    find("#send button").disabled = state !== "Online";
  };

  // The cookie is the login. The client reconnects by itself, and each time asks for what comes after the last it saw.
  const client = new StompJs.Client({
    brokerURL: `${location.origin.replace("http", "ws")}/ws`,
    reconnectDelay: 1000,
    onConnect() {
      client.subscribe(feeds[user], show, { "start-from": "sequence", "start-value": String(lastSequence + 1) });
      showState("Online");
    },
    onWebSocketClose: () => showState("Offline"),
    onStompError: ({ body }) => console.error(body),
  });
  client.activate();

  const form = find("#send");
  find("#user").textContent = user;
  form.elements.to.append(...Object.entries(feeds).map(([name, feed]) => new Option(name, feed)));
  form.onsubmit = (event) => {
    event.preventDefault();
    client.publish({ destination: form.elements.to.value, body: form.elements.text.value });
    form.elements.text.value = "";
  };
  find("#toggle").onclick = ({ target }) => {
    target.textContent = client.active ? "Go online" : "Go offline";
    if (client.active) client.deactivate();
    else client.activate();
  };
}
