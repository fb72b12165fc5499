// Show the server's page, and ask for it again when a control changes or the run has written more.

const SECONDS_BETWEEN_POLLS = 2;
// TensorBoard leaves the keys of this form in the fragment of its address to the plugin.
const ADDRESS_KEY = "p.pacexp.view";
const PARTS = ["controls", "jumps", "state", "main"];

let query = viewInAddress();
let version = "";
let latest = 0;
let pending = Promise.resolve();
// The HTML of each part of the page, as the server last sent it.
let sent = {};

function viewInAddress() {
  return new URLSearchParams(new URLSearchParams(parent.location.hash.slice(1)).get(ADDRESS_KEY) ?? "");
}

function keepViewInAddress() {
  const others = parent.location.hash.slice(1).split("&").filter((part) => !part.startsWith(`${ADDRESS_KEY}=`));
  const address = new URL(parent.location);
  address.hash = [...others, `${ADDRESS_KEY}=${encodeURIComponent(query)}`].join("&");
  if (`${query}` !== `${viewInAddress()}`) parent.location.replace(address);
}

function say(text, ...more) {
  const message = Object.assign(document.createElement("p"), { textContent: `${text} ` });
  message.style = "font: 16px system-ui; color: #777; margin: 2em";
  message.append(...more);
  document.body.replaceChildren(message);
  sent = {};
}

function fitFirstFigure() {
  const figure = document.getElementById("figure-1");
  const above = figure ? figure.getBoundingClientRect().top + window.scrollY : 0;
  document.body.style.setProperty("--above", `${above}px`);
}

function show(html) {
  const page = new DOMParser().parseFromString(html, "text/html");
  const parts = PARTS.map((id) => page.getElementById(id));
  const before = sent;
  sent = Object.fromEntries(parts.map((part) => [part.id, part.outerHTML]));
  const focused = document.activeElement.id;
  const opened = [...document.querySelectorAll("details[open]")].map((each) => each.id);
  if (before.main) {
    // Parts that are the same stay in place, so that a run's progress does not close an open menu.
    for (const part of parts.filter(({ id }) => before[id] !== sent[id])) {
      document.getElementById(part.id).replaceWith(part);
    }
  } else {
    document.head.append(page.querySelector("style"));
    document.body.replaceChildren(...page.body.children);
  }
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  if (document.activeElement === document.body) document.getElementById(focused)?.focus({ preventScroll: true });
  fitFirstFigure();

  // The latest run is only a default, and a link must lead to the one that was seen.
  query.set("run", document.getElementById("run").value);
  keepViewInAddress();
  for (const link of document.querySelectorAll("[data-query]")) link.href = `file?${query}&${link.dataset.query}`;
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
    const button = Object.assign(document.createElement("button"), { textContent: "Show the latest run" });
    button.onclick = () => change(new URLSearchParams());
    say(response.status === 404 ? text : "This run could not be shown; TensorBoard's terminal says why.", button);
  }
  document.body.removeAttribute("aria-busy");
}

function change(view) {
  query = view;
  version = "";
  // The server's controls replace the ones that were clicked, even if it ignores the choice.
  delete sent.controls;
  document.body.setAttribute("aria-busy", "true");
  pending = refresh();
}

function choose({ target: { name, form } }) {
  // Another run has other figures, losses, bounds and settings.
  const view = new URLSearchParams(name === "run" ? "" : query);
  const values = new FormData(form).getAll(name).filter(Boolean);
  const replaced = { bound: ["bounds"], bounds: ["bound"], figure: ["bound", "bounds", "x", "hue"] };
  for (const key of [name, ...(replaced[name] ?? [])]) view.delete(key);
  for (const each of values) view.append(name, each);
  if (name === "bound" && !values.length) view.set("bounds", "none");
  window.scrollTo(0, 0);
  change(view);
}

function click(event) {
  const { target } = event;
  if (target.matches("a[href^='#']")) {
    // TensorBoard gives this frame a <base>, by which the link would lead to another page.
    event.preventDefault();
    location.replace(new URL(target.hash, location));
  }
  for (const menu of document.querySelectorAll("#controls details[open]")) menu.open = menu.contains(target);
  if (target.id === "copy") {
    // navigator.clipboard is missing where TensorBoard is served over plain HTTP from another machine.
    document.getElementById("python").select();
    if (document.execCommand("copy")) target.textContent = "Copied";
  }
}

export async function render() {
  say("Drawing…");
  document.addEventListener("change", choose);
  document.addEventListener("click", click);
  window.addEventListener("resize", fitFirstFigure);
  // A link that is pasted over the address does not reload the page.
  parent.addEventListener("hashchange", () => {
    const view = viewInAddress();
    if (view.size && `${view}` !== `${query}`) change(view);
  });
  for (;;) {
    // A poll would supersede the answer that a control is waiting for.
    for (let awaited; awaited !== pending; ) await (awaited = pending);
    if (document.documentElement.clientWidth > 0 && !document.hidden) await refresh();
    await new Promise((resolve) => setTimeout(resolve, 1000 * SECONDS_BETWEEN_POLLS));
  }
}
