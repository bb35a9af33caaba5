// Keeps each element with data-live and an id current, and says so when it cannot.
import { ask } from "./ask.js";

const REFRESH_MS = 2000;
const PATIENCE_MS = 3000;
const banner = document.getElementById("stale");
let currentAt = new Date();

function markStale(reason) {
  const text = `Not current: this is how it was at ${currentAt.toISOString().slice(11, 19)} UTC. ${reason}`;
  if (banner.textContent !== text) banner.textContent = text;
  banner.hidden = false;
}

// As `ask`, but the page is marked as stale while the answer is late or a refusal.
async function refresh(url) {
  const timer = setTimeout(() => banner.hidden && markStale("The broker does not answer."), PATIENCE_MS);
  const answer = await ask(url);
  clearTimeout(timer);
  if (answer.ok) {
    currentAt = new Date();
    banner.hidden = true;
  } else {
    markStale(answer.reason);
  }
  return answer;
}

// Runs `step` again and again while the tab is in view, and at once when it comes back into view.
export async function repeat(pause, step) {
  let resume;
  document.addEventListener("visibilitychange", () => resume());
  for (;;) {
    await new Promise((resolve) => setTimeout((resume = resolve), pause));
    if (!document.hidden) await step();
  }
}

// Adds and removes rows in their places. Otherwise the row with the focus, a selection or an open
// form would be rewritten as its neighbour.
function alignRows(old, fresh) {
  const keyOf = (row) => row.querySelector("form")?.id ?? row.cells[0].textContent;
  const [olds, freshes] = [old, fresh].map((body) => new Set([...body.rows].map(keyOf)));
  for (const row of [...old.rows]) {
    if (!freshes.has(keyOf(row))) row.remove();
  }
  [...fresh.rows].forEach((row, at) => {
    if (!olds.has(keyOf(row))) old.insertBefore(row.cloneNode(true), old.rows[at] ?? null);
  });
}

// Changes only what differs, so that the focus, a selection and an open form all stay.
// Other nodes than rows are paired by position, so what comes and goes needs a lasting parent.
function patch(old, fresh) {
  if (old.isEqualNode(fresh) || old.matches?.(":popover-open")) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE || old.matches("form")) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  if (old.matches("tbody")) alignRows(old, fresh);
  const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
  olds.forEach((child, at) => (at < freshes.length ? patch(child, freshes[at]) : child.remove()));
  old.append(...freshes.slice(olds.length));
}

// An element may name, as the value of data-live, a cheaper address than the page's own.
const first = document.querySelector("[data-live]");
if (first) {
  let isLoggedOut = false;
  repeat(REFRESH_MS, async () => {
    if (isLoggedOut) return;
    const { page, status } = await refresh(first.dataset.live || location.search);
    isLoggedOut = status === 401;
    if (!page) return;
    for (const old of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(old.id);
      if (fresh) patch(old, fresh);
      else location.reload();
    }
  });
}

if (document.querySelector("#refusal[data-passing]")) {
  repeat(REFRESH_MS, async () => {
    if (![0, 503].includes((await ask(location.search)).status)) location.reload();
  });
}
