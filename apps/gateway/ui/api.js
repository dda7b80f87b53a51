// Requests to the gateway.

const PATIENCE_MS = 15_000;
// It shows that a request is from this page, even behind a proxy that rewrites `Host`.
const HEADERS = { "X-Requested-With": "tagbus-page" };

// Its message is for people. `status` is missing if the gateway has not answered.
export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

export async function request(path, query = {}, options = {}) {
  const settings = { headers: HEADERS, signal: AbortSignal.timeout(PATIENCE_MS), ...options };
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`, settings).catch(() => {
    throw new Refusal("the gateway cannot be reached");
  });
  if (reply.ok) return reply;
  throw new Refusal((await reply.json().catch(() => ({}))).return ?? `the gateway has answered ${reply.status}`, reply.status);
}

export const get = async (path, query) => (await request(path, query)).json();
export const post = (path, body) => request(path, {}, { method: "POST", body });

// The data of each server-sent event. Unlike EventSource, this tells why a stream was refused.
export async function* stream(path, query, signal) {
  const reader = (await request(path, query, { signal })).body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let piece; !(piece = await reader.read()).done; ) {
    const blocks = (rest + piece.value).split("\n\n");
    rest = blocks.pop();
    yield* blocks.filter((block) => block.startsWith("data: ")).map((block) => JSON.parse(block.slice("data: ".length)));
  }
}
