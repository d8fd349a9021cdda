import { useState } from "preact/hooks";
import { call, type Data, dataOf, reasonOf } from "../api/client.ts";
import { ChannelLink } from "../channels/facts.tsx";
import { RoutingGraph } from "../channels/graph.tsx";
import { readHeaders } from "../messages/form.tsx";
import { Button, Field, SearchBox, Select, useTask } from "../parts/controls.tsx";
import { Banner, Card, Heading, OutOfDate, Pending } from "../parts/layout.tsx";
import { setParameters, useDraft, useParameters } from "../state/address.ts";
import { useAnswer } from "../state/answer.ts";
import { usualHost } from "../state/server.ts";

const REFRESH_MS = 5000;

function Verdict({ exchanges, queues, subscribers }: Data<"Route">) {
  if (queues.length === 0 && !subscribers)
    return <Banner tone="warn">It would reach no queue and no subscriber, and be counted as unroutable.</Banner>;
  const links = queues.map((name, index) => [
    index > 0 && ", ",
    <ChannelLink key={name} pattern="queues" name={name} />,
  ]);
  return (
    <Banner tone="good">
      Through {exchanges.join(", ")}, it would reach {links}
      {subscribers && `${queues.length > 0 ? " and " : ""}the subscribers that are listening now`}.
    </Banner>
  );
}

function Host({ vhost, routing }: { vhost: string; routing: Data<"Routing"> }) {
  const { search } = useParameters();
  const names = routing.exchanges.map(({ name }) => name);
  const [draft, change] = useDraft({ exchange: "", routing_key: "", headers: "" });
  const [answer, setAnswer] = useState<{ route?: Data<"Route">; error?: unknown }>({});
  const task = useTask();
  const exchange = names.includes(draft.exchange) ? draft.exchange : (routing.bindings[0]?.source ?? "amq.topic");
  const edit = (changed: Partial<typeof draft>): void => {
    change(changed);
    setAnswer({});
  };
  async function ask(signal: AbortSignal): Promise<void> {
    try {
      const body = JSON.stringify({ ...draft, vhost, exchange, headers: readHeaders(draft.headers.split("\n")) });
      const headers = { "Content-Type": "application/json" };
      setAnswer({ route: await dataOf(await call("routing/route", { method: "POST", body, headers, signal })) });
    } catch (error) {
      setAnswer({ error });
    }
  }
  return (
    <>
      <Card title="Where would this message go?">
        <form class="content" onSubmit={() => task.run(ask)}>
          <div class="fields">
            <Field label="Exchange">
              <Select
                label="Exchange"
                choices={Object.fromEntries(names.map((name) => [name, name]))}
                value={exchange}
                onChange={(name) => edit({ exchange: name })}
              />
            </Field>
            <Field label="Routing key">
              <input
                spellcheck={false}
                value={draft.routing_key}
                onInput={(event) => edit({ routing_key: event.currentTarget.value })}
              />
            </Field>
            <Field label="Headers, one to a line">
              <textarea
                rows={1}
                spellcheck={false}
                value={draft.headers}
                onInput={(event) => edit({ headers: event.currentTarget.value })}
              />
            </Field>
            <Button kind="primary" busy={task.busy}>
              Show the route
            </Button>
          </div>
          <div aria-live="polite">
            {answer.route && <Verdict {...answer.route} />}
            {answer.error !== undefined && <Banner tone="bad">{reasonOf(answer.error)}</Banner>}
          </div>
        </form>
      </Card>
      <Card
        title="Exchanges and queues"
        tools={
          <SearchBox
            label="Search by exchange, queue or key"
            value={search}
            onSearch={(text) => setParameters({ search: text })}
          />
        }
      >
        <RoutingGraph routing={routing} route={answer.route} search={search ?? ""} />
      </Card>
    </>
  );
}

export function RoutingPage() {
  const { vhost = usualHost("monitor") } = useParameters();
  const { data, error, from } = useAnswer<Data<"Routing">>("routing", { vhost }, { everyMs: REFRESH_MS });
  return (
    <>
      <Heading
        title="Routing"
        about="How exchanges lead to queues, as the definitions file and clients have bound them."
      >
        {data && data.vhosts.length > 1 && (
          <Field label="Virtual host">
            <Select
              label="Virtual host"
              choices={Object.fromEntries(data.vhosts.map((name) => [name, name]))}
              value={vhost}
              onChange={(name) => setParameters({ vhost: name })}
            />
          </Field>
        )}
      </Heading>
      <OutOfDate data={data} error={error} />
      {data ? <Host key={from} vhost={vhost} routing={data} /> : <Pending error={error} />}
    </>
  );
}
