// Sends each form once, and shows its error or preview inside it. See forms.py.
import { ask } from "./ask.js";

const NOTICE_MS = 6000;
const notice = document.getElementById("notice");
let noticeTimer;

export function notify(text, isGood = true) {
  notice.classList.toggle("failed", !isGood);
  notice.textContent = text;
  notice.hidden = false;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => (notice.hidden = true), NOTICE_MS);
}

// A preview renames the form's button, from "Preview" to what it then does.
function show(form, answer) {
  const button = form.querySelector(".buttons button");
  button.dataset.verb ??= button.textContent;
  button.textContent = answer?.dataset.verb ?? button.dataset.verb;
  form.querySelector(".answer").replaceChildren(...(answer ? [answer] : []));
  if (answer) button.scrollIntoView({ block: "nearest" }); // It is just below the answer.
}

function refusal({ status, reason }) {
  const textContent = status ? reason : `${reason} Look whether it was done before you try again.`;
  return Object.assign(document.createElement("p"), { id: "refusal", textContent });
}

const popoverOf = (event) => event.target.closest?.("form[popover]");

document.addEventListener("submit", async (event) => {
  const form = popoverOf(event);
  if (!form) return;
  event.preventDefault();
  const button = form.querySelector(".buttons button");
  if (button.disabled) return;
  button.disabled = true;
  const fields = () => new URLSearchParams(new FormData(form));
  const body = fields();
  const answer = await ask(form.getAttribute("action"), { method: "POST", body });
  if (answer.json) {
    sessionStorage.setItem("notice", answer.json.notice);
    location.assign(answer.json.path); // The button stays disabled until the page is gone.
    return;
  }
  button.disabled = false;
  if (!answer.ok) {
    show(form, refusal(answer));
    form.togglePopover(true); // It may have been closed meanwhile.
  } else if (String(body) === String(fields())) {
    show(form, answer.page.getElementById("preview"));
  }
});

// The second click of a double click must not agree to a preview that the first one brought up.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest(".buttons button")) event.preventDefault();
});

// Nor must an Enter key that is held down.
document.addEventListener("keydown", (event) => {
  const repeats = event.repeat && event.key === "Enter" && !event.target.matches("textarea");
  if (repeats && popoverOf(event)) event.preventDefault();
});

// An answer is about the input as it was.
document.addEventListener("input", (event) => popoverOf(event) && show(popoverOf(event), null));
document.addEventListener(
  "beforetoggle",
  (event) => event.newState === "closed" && popoverOf(event) && show(event.target, null),
  true,
);

// The Back button can bring a page back as it was left, with old data and a disabled button.
addEventListener("pageshow", (event) => event.persisted && location.reload());

if (sessionStorage.getItem("notice")) notify(sessionStorage.getItem("notice"));
sessionStorage.removeItem("notice");
