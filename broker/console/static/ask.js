// Asking the broker from a script.

const GIVE_UP_MS = 60_000;

// Never throws. The answer has a `status` (0 if none came), and `json`, a parsed `page`, or the
// `text` of a file.
// Unless it is `ok`, `reason` says why in words.
export async function ask(url, options = {}) {
  try {
    // A page's own address may hold a password, which fetch refuses.
    const reply = await fetch(new URL(url, location.origin + location.pathname), {
      headers: { "X-Requested-With": "fetch" },
      signal: AbortSignal.timeout(GIVE_UP_MS),
      ...options,
    });
    const { ok, status } = reply;
    if (ok && reply.headers.get("Content-Type") === "application/json") {
      return { ok, status, json: await reply.json() };
    }
    const text = await reply.text();
    if (ok && reply.headers.has("Content-Disposition")) return { ok, status, text };
    const page = new DOMParser().parseFromString(text, "text/html");
    if (ok) return { ok, status, page };
    if (status === 401) return { ok, status, reason: "Your login no longer holds. Reload the page to log in." };
    const reason = page.getElementById("refusal")?.textContent ?? `The answer was error ${status}.`;
    return { ok, status, reason };
  } catch {
    return { ok: false, status: 0, reason: "The broker does not answer." };
  }
}
