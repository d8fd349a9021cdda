import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { reasonOf } from "../api/client.ts";
import type { Parent } from "./layout.tsx";
import { notify } from "./notices.tsx";

export const MAX_SEARCH_LENGTH = 512;
const TYPING_REST_MS = 200;

interface ButtonProps extends Parent {
  readonly kind?: string;
  /** For a screen reader, where the label alone would not say which row. */
  readonly name?: string;
  readonly enabled?: boolean;
  readonly busy?: boolean;
  /** The second click of a double click counts too, as it should for turning pages. */
  readonly repeats?: boolean;
  /** Without it, the button submits its form. */
  onClick?(): unknown;
}

/** It stays focusable while it cannot be used, so that the keyboard keeps its place. */
export function Button({ kind, name, enabled = true, busy, repeats, onClick, children }: ButtonProps) {
  const click = (event: MouseEvent): void => {
    if (!enabled || busy || (event.detail > 1 && !repeats)) event.preventDefault();
    else onClick?.();
  };
  return (
    <button
      type={onClick ? "button" : "submit"}
      class={kind}
      aria-label={name}
      aria-disabled={!enabled || busy || undefined}
      aria-busy={busy || undefined}
      onClick={click}
    >
      {children}
    </button>
  );
}

export interface AsyncAction {
  readonly busy: boolean;
  /** Does nothing while an earlier one runs. */
  run(work: (signal: AbortSignal) => Promise<unknown>): Promise<void>;
  cancel(): void;
}

export function useTask(): AsyncAction {
  const running = useRef<AbortController>(undefined);
  const [busy, setBusy] = useState(false);
  async function run(work: (signal: AbortSignal) => Promise<unknown>): Promise<void> {
    if (running.current) return;
    running.current = new AbortController();
    setBusy(true);
    await work(running.current.signal).finally(() => {
      running.current = undefined;
      setBusy(false);
    });
  }
  return { busy, run, cancel: () => running.current?.abort() };
}

/** Runs an action that needs no question, and says how it went. */
export function ActionButton({ action, ...button }: { action(): Promise<string> } & ButtonProps) {
  const { busy, run } = useTask();
  const perform = (): Promise<void> =>
    action().then(
      (outcome) => notify("good", outcome),
      (error) => notify("bad", reasonOf(error)),
    );
  return <Button {...button} busy={busy} onClick={() => run(perform)} />;
}

interface SelectProps {
  readonly label: string;
  readonly choices: Readonly<Record<string, string>>;
  readonly value: string;
  onChange(value: string): void;
}

export function Select({ label, choices, value, onChange }: SelectProps) {
  return (
    <select aria-label={label} value={value} onChange={(event) => onChange(event.currentTarget.value)}>
      {Object.entries(choices).map(([key, text]) => (
        <option key={key} value={key}>
          {text}
        </option>
      ))}
    </select>
  );
}

/** One of the choices, or else the first: an address may hold anything. */
export function chosen(choices: Readonly<Record<string, string>>, value: string | undefined): string {
  return value !== undefined && Object.hasOwn(choices, value) ? value : (Object.keys(choices)[0] ?? "");
}

export function Field({ label, children }: { label: string } & Parent) {
  return (
    // biome-ignore lint/a11y/noLabelWithoutControl: the control is its child
    <label>
      <span>{label}</span>
      {children}
    </label>
  );
}

interface SearchProps {
  readonly label: string;
  readonly value: string | undefined;
  onSearch(text: string | undefined): void;
}

/** Searches when the typing rests, and at once on Enter or on leaving the box. */
export function SearchBox({ label, value = "", onSearch }: SearchProps) {
  const input = useRef<HTMLInputElement>(null);
  const timer = useRef<number>(undefined);
  useLayoutEffect(() => {
    if (input.current && input.current.value.trim() !== value) input.current.value = value;
  }, [value]);
  useEffect(() => () => clearTimeout(timer.current), []);
  const search = (): void => {
    clearTimeout(timer.current);
    const text = input.current?.value.trim();
    if (text !== undefined && text !== value) onSearch(text || undefined);
  };
  const searchSoon = (): void => {
    clearTimeout(timer.current);
    timer.current = setTimeout(search, TYPING_REST_MS);
  };
  return (
    <input
      ref={input}
      type="search"
      placeholder={label}
      aria-label={label}
      maxLength={MAX_SEARCH_LENGTH}
      onInput={searchSoon}
      onChange={search}
    />
  );
}
