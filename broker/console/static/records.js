// The records page: a search that goes on by itself, the live tail, and a record's buttons.
import { ask } from "./ask.js";
import { notify } from "./forms.js";
import { repeat } from "./live.js";

const TAIL_MS = 700;
const RETRY_MS = 1000;
const MOST_ROWS = 1000;
const byId = (id) => document.getElementById(id);
const records = byId("records");

// As `ask`. The reason for a refusal is shown until the next answer.
async function load(url) {
  const answer = await ask(url);
  byId("trouble").hidden = answer.ok;
  byId("trouble").textContent = answer.reason ?? "";
  return answer;
}

async function search() {
  const progress = byId("progress");
  const total = Number(byId("ending").dataset.left);
  progress.hidden = false;
  progress.querySelector("button").onclick = () => (progress.hidden = true);
  while (byId("ending").dataset.more && !progress.hidden) {
    const { more, left } = byId("ending").dataset;
    progress.querySelector("progress").value = 1 - left / total;
    progress.querySelector("span").textContent = `Searching: ${Number(left).toLocaleString("en")} to go`;
    const { page, status } = await load(more);
    if (progress.hidden) break;
    if (!page) {
      if (![0, 429, 503].includes(status)) break;
      await new Promise((resume) => setTimeout(resume, RETRY_MS));
      continue;
    }
    const rows = page.getElementById("records").children;
    records["reversed" in records.dataset ? "prepend" : "append"](...rows);
    // The way back still starts where the page began.
    const [ending, back] = [page.getElementById("ending"), byId("back")];
    ending.querySelector("#back")?.remove();
    if (back) ending.querySelector(".turns span").after(back);
    byId("ending").replaceWith(ending);
  }
  progress.hidden = true;
}

// The oldest rows make room, and the link below the rest then leads to them.
function trim() {
  const isTooLong = () => records.querySelectorAll(".record").length > MOST_ROWS;
  if (!isTooLong()) return;
  byId("progress").hidden = true;
  while (isTooLong() || !records.lastElementChild.matches("section")) records.lastElementChild.remove();
  const href = records.lastElementChild.dataset.older;
  const older = Object.assign(document.createElement("a"), { href, textContent: "Older" });
  byId("ending").querySelector(".turns").replaceChildren(document.createElement("span"), older);
}

// It is off, on, or held by an open record. It always goes on from where it was.
function startTail(button) {
  const set = (state) => {
    button.dataset.state = state;
    button.textContent = `Live tail: ${state}`;
    button.setAttribute("aria-pressed", state !== "off");
  };
  const isOn = () => button.dataset.state === "on";
  button.addEventListener("click", () => set(isOn() ? "off" : "on"));
  const onToggle = ({ target }) => {
    if (target.open && isOn()) set("held");
    if (button.dataset.state === "held" && !records.querySelector(".record[open]")) set("on");
  };
  records.addEventListener("toggle", onToggle, true);
  repeat(TAIL_MS, async () => {
    if (!isOn()) return;
    const { page, status } = await load(button.dataset.next);
    if ([401, 403, 404].includes(status)) set("off");
    if (!page || !isOn()) return;
    const section = page.querySelector("section");
    button.dataset.next = section.dataset.next;
    if (section.children.length) records.prepend(section);
    if (section.querySelector(".record")) byId("unshown")?.remove(); // These were written last.
    byId("leaderless").replaceWith(page.getElementById("leaderless"));
    trim();
  });
}

async function copy(url) {
  if (!navigator.clipboard) return notify("A browser copies only on localhost or over HTTPS. Download it instead.", false);
  const answer = ask(url);
  // A browser may allow a copy only within the click, so the clipboard is given a promise.
  const blob = answer.then(({ ok, text }) => (ok ? new Blob([text], { type: "text/plain" }) : Promise.reject()));
  try {
    await navigator.clipboard.write([new ClipboardItem({ "text/plain": blob })]);
    notify("Copied.");
  } catch {
    notify((await answer).reason ?? "The browser did not allow the copy.", false);
  }
}

records.addEventListener("click", ({ target }) => {
  if (target.dataset.copy) copy(target.dataset.copy);
  if (target.matches("[popovertarget=again]")) {
    const { place } = target.closest(".record").dataset;
    byId("again").elements.record.value = place;
    byId("again").querySelector("output").value = `partition ${place.replace("-", " at offset ")}`;
  }
});
// A page that broke off has no ending.
if (byId("tail") && byId("ending")) startTail(byId("tail"));
if (byId("ending")?.dataset.more) search();
