// Show the server's page, and ask for it again when a control changes or the run has written more.

const SECONDS_BETWEEN_POLLS = 2;
let query = new URLSearchParams();
let version = "";
let latest = 0;

function say(text) {
  const message = Object.assign(document.createElement("p"), { textContent: text });
  message.style = "font: 16px system-ui; color: #777; margin: 2em";
  document.body.replaceChildren(message);
}

function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement.id;
  document.head.querySelector("style")?.remove();
  document.head.append(page.querySelector("style"));
  // Controls that are the same stay in place, so that a run's progress does not close an open menu.
  if (document.forms.controls?.outerHTML === page.forms.controls.outerHTML) {
    document.querySelector("main").replaceWith(page.querySelector("main"));
  } else document.body.replaceChildren(...page.body.children);
  document.getElementById(focused)?.focus({ preventScroll: true });
  query = new URLSearchParams(new FormData(document.forms.controls));
}

async function refresh() {
  const request = ++latest;
  let response, text;
  try {
    response = await fetch(`page?${query}&version=${version}`);
    text = await response.text();
  } catch {
    return; // TensorBoard has stopped. The page stays, and the next poll tries again.
  }
  if (request !== latest || response.status === 204) return;
  version = response.headers.get("X-Version") ?? "";
  if (response.ok) show(text);
  else {
    say(response.status === 404 ? text : "This run could not be shown; TensorBoard's terminal says why.");
    query = new URLSearchParams();
  }
  document.body.removeAttribute("aria-busy");
}

let pending = Promise.resolve();

function choose({ target }) {
  // Another run has other losses, bounds and settings.
  query = new URLSearchParams(target.name === "run" ? { run: target.value } : new FormData(target.form));
  if (target.name === "run") window.scrollTo(0, 0);
  if (target.name === "bounds") query.delete("bound");
  version = "";
  document.body.setAttribute("aria-busy", "true");
  pending = refresh();
}

export async function render() {
  say("Drawing…");
  document.addEventListener("change", choose);
  for (;;) {
    // A poll would supersede the answer that a control is waiting for.
    for (let awaited; awaited !== pending; ) await (awaited = pending);
    if (document.documentElement.clientWidth > 0 && !document.hidden) await refresh();
    await new Promise((resolve) => setTimeout(resolve, 1000 * SECONDS_BETWEEN_POLLS));
  }
}
