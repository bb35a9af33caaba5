// Every page works without this. It keeps them current, and runs the live tail.
"use strict";

const REFRESH_MS = 3000;
const TAIL_MS = 700;
const MOST_TAILED = 300;

async function load(url) {
  const reply = await fetch(new URL(url, location.origin + location.pathname)).catch(() => null);
  document.getElementById("offline").hidden = reply !== null && reply.status < 500;
  return reply?.ok ? new DOMParser().parseFromString(await reply.text(), "text/html") : null;
}

async function repeat(pause, step) {
  for (;;) {
    await new Promise((resume) => setTimeout(resume, pause));
    if (!document.hidden) await step();
  }
}

if (document.querySelector("[data-live]")) {
  repeat(REFRESH_MS, async () => {
    const page = await load(location.search);
    if (!page || String(getSelection())) return;
    for (const old of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(old.id);
      if (!old.contains(document.activeElement) && !old.isEqualNode(fresh)) old.replaceWith(fresh);
    }
  });
}

const tail = document.getElementById("tail");
if (tail) {
  const records = document.getElementById("records");
  const isOn = () => tail.getAttribute("aria-pressed") === "true";
  tail.addEventListener("click", () => tail.setAttribute("aria-pressed", !isOn()));
  repeat(TAIL_MS, async () => {
    const fresh = isOn() && (await load(records.dataset.tail))?.getElementById("records");
    if (!fresh) return;
    records.dataset.tail = fresh.dataset.tail;
    records.prepend(...fresh.children);
    while (records.children.length > MOST_TAILED) records.lastElementChild.remove();
  });
}
