// A chat with any model, which shows who answered and why.
import { useRef, useState } from "preact/hooks";
import { call, usePolled } from "./api";
import { Problem } from "./table";

interface Turn {
  role: "user" | "assistant";
  content: string;
  note?: string;
}
interface Chunk {
  error?: { message: string };
  choices?: { delta?: { content?: string } }[];
}

const REASONS: Partial<Record<string, string>> = {
  cached_prefix: "it has seen the start of this prompt",
  reported_prefix: "it reports having the start of this prompt",
  least_delay: "it adds the least delay",
};

async function* piecesOf(body: ReadableStream<Uint8Array>): AsyncGenerator<string> {
  const reader = body.getReader();
  const decoder = new TextDecoder();
  let pending = "";
  for (let read = await reader.read(); !read.done; read = await reader.read()) {
    const lines = (pending + decoder.decode(read.value, { stream: true })).split("\n");
    pending = lines.pop() ?? "";
    for (const line of lines.filter((each) => /^data: ?\{/.test(each))) {
      const chunk = JSON.parse(line.slice("data:".length)) as Chunk;
      if (chunk.error) throw new Error(chunk.error.message);
      yield chunk.choices?.[0]?.delta?.content ?? "";
    }
  }
}

async function ask(model: string, turns: Turn[], signal: AbortSignal, show: (answer: Turn) => void): Promise<void> {
  const began = performance.now();
  const messages = turns.map(({ role, content }) => ({ role, content }));
  const answer = await call("chat", {
    method: "POST",
    body: JSON.stringify({ model, messages, stream: true }),
    signal,
  });
  const reason = answer.headers.get("X-Davit-Reason") ?? "";
  const why = REASONS[reason] ?? reason.replaceAll("_", " ");
  const note = `${answer.headers.get("X-Davit-Replica")} answered after ${Math.round(performance.now() - began)} ms; chosen: ${why}`;
  let content = "";
  if (!answer.body) return;
  for await (const piece of piecesOf(answer.body)) show({ role: "assistant", content: (content += piece), note });
}

export function Playground() {
  const models = usePolled<{ data: { id: string }[] }>("models").value?.data.map(({ id }) => id) ?? [];
  const [chosen, setChosen] = useState<string>();
  const [turns, setTurns] = useState<Turn[]>([]);
  const [error, setError] = useState<string>();
  const [asking, setAsking] = useState<AbortController>();
  const input = useRef<HTMLInputElement>(null);
  const model = chosen ?? models[0];

  const send = async (event: Event) => {
    event.preventDefault();
    if (!input.current?.value || !model || asking) return;
    const asked: Turn[] = [...turns, { role: "user", content: input.current.value }];
    const controller = new AbortController();
    input.current.value = "";
    setTurns(asked);
    setError(undefined);
    setAsking(controller);
    await ask(model, asked, controller.signal, (answer) => setTurns([...asked, answer])).catch((fault: Error) => {
      if (!controller.signal.aborted) setError(fault.message);
    });
    setAsking(undefined);
  };

  return (
    <form class="chat" onSubmit={send}>
      <div class="row">
        <select aria-label="Model" value={model} onChange={(event) => setChosen(event.currentTarget.value)}>
          {models.map((name) => (
            <option>{name}</option>
          ))}
        </select>
        <button type="button" onClick={() => (asking ? asking.abort() : setTurns([]))}>
          {asking ? "Stop" : "Clear"}
        </button>
      </div>
      {turns.map(({ role, content, note }) => (
        <div class={`turn ${role}`}>
          <p>{content}</p>
          {note && <small class="quiet">{note}</small>}
        </div>
      ))}
      {asking && turns.at(-1)?.role === "user" && <p class="quiet">Waiting; a model that sleeps has to start first.</p>}
      <Problem text={error} />
      <div class="row">
        <input ref={input} aria-label="Message" placeholder="Ask something" />
        <button disabled={!model || asking !== undefined}>Send</button>
      </div>
    </form>
  );
}
