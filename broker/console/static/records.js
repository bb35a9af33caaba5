// The live tail.
import { refresh, repeat } from "./live.js";

const tail = document.getElementById("tail");
if (tail) {
  const records = document.getElementById("records");
  const isOn = () => tail.getAttribute("aria-pressed") === "true";
  tail.addEventListener("click", () => tail.setAttribute("aria-pressed", !isOn()));
  repeat(700, async () => {
    const fresh = isOn() && (await refresh(records.dataset.tail)).page?.getElementById("records");
    if (!fresh) return;
    records.dataset.tail = fresh.dataset.tail;
    records.prepend(...fresh.children);
    while (records.children.length > 300) records.lastElementChild.remove();
  });
}
