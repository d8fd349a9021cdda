import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { get, reasonOf, token } from "../api/client.ts";
import { Button, Field, useTask } from "../parts/controls.tsx";
import { Banner, useTitle } from "../parts/layout.tsx";
import { watchServer } from "../state/server.ts";

/** Stands in place of the dashboard until the server accepts a token. */
export function SignInPage() {
  const input = useRef<HTMLInputElement>(null);
  const [problem, setProblem] = useState<string>();
  const task = useTask();
  useTitle("Sign in");
  useLayoutEffect(() => input.current?.focus(), []);

  async function signIn(): Promise<void> {
    token.set(input.current?.value.trim() ?? "");
    try {
      await get("overview");
      await watchServer();
    } catch (error) {
      token.forget();
      setProblem(reasonOf(error));
      input.current?.select();
    }
  }
  return (
    <main class="sign-in">
      <form class="card content" onSubmit={() => task.run(signIn)}>
        <h1 class="brand">
          <img src="icon.svg" alt="" />
          Stompgate
        </h1>
        <p class="muted">Enter this server's STOMPGATE_ADMIN_TOKEN. It is kept in this tab only.</p>
        <Field label="Token">
          <input ref={input} type="password" required autocomplete="current-password" />
        </Field>
        <div role="alert">{problem && <Banner tone="bad">{problem}</Banner>}</div>
        <Button kind="primary" busy={task.busy}>
          Sign in
        </Button>
      </form>
    </main>
  );
}
