// Asking the worker. The token stays in this origin's storage, and goes in a header.

export class Refusal extends Error {
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

async function ask(path, options = {}) {
  const headers = { "Content-Type": "application/json" };
  if (localStorage.token) headers.Authorization = `Bearer ${localStorage.token}`;
  const answer = await fetch(`api/${path}`, { ...options, headers, signal: AbortSignal.timeout(30_000) }).catch(() => {
    throw new Refusal(0, "The worker does not answer");
  });
  if (!answer.ok) throw new Refusal(answer.status, (await answer.text()).trim());
  return answer.json();
}

export const get = (name, query) => ask(`${name}?${query}`);

export const post = (name, data) => ask(name, { method: "POST", body: JSON.stringify(data) });

export async function judge(feedback) {
  await post("feedback", feedback);
  dispatchEvent(new Event("stale"));
}
