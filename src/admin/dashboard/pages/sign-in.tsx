import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { credentials, get, reasonOf } from "../api/client.ts";
import { Button, Field, useTask } from "../parts/controls.tsx";
import { Banner, useTitle } from "../parts/layout.tsx";
import { server, watchServer } from "../state/server.ts";

/** Stands in place of the dashboard until the server accepts a login or a token. */
export function SignInPage() {
  const [name, secret] = [useRef<HTMLInputElement>(null), useRef<HTMLInputElement>(null)];
  const [problem, setProblem] = useState(server.value.problem);
  const { takesOnlyToken } = server.value;
  const task = useTask();
  useTitle("Sign in");
  useLayoutEffect(() => (name.current ?? secret.current)?.focus(), []);

  async function signIn(): Promise<void> {
    credentials.set(name.current?.value.trim() ?? "", secret.current?.value ?? "");
    try {
      await get("overview");
      await watchServer();
    } catch (error) {
      credentials.forget();
      setProblem(reasonOf(error));
      secret.current?.select();
    }
  }
  return (
    <main class="sign-in">
      <form class="card content" onSubmit={() => task.run(signIn)}>
        <h1 class="brand">
          <img src="icon.svg" alt="" />
          Stompgate
        </h1>
        <p class="muted">
          {takesOnlyToken ? "Enter this server's STOMPGATE_ADMIN_TOKEN." : "For a token, leave the name empty."} What
          you enter is kept in this tab only.
        </p>
        {!takesOnlyToken && (
          <Field label="Name">
            <input ref={name} autocomplete="username" autocapitalize="none" spellcheck={false} />
          </Field>
        )}
        <Field label={takesOnlyToken ? "Token" : "Password or token"}>
          <input ref={secret} type="password" required autocomplete="current-password" />
        </Field>
        <div role="alert">{problem && <Banner tone="bad">{problem}</Banner>}</div>
        <Button kind="primary" busy={task.busy}>
          Sign in
        </Button>
      </form>
    </main>
  );
}
