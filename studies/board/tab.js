// The Study tab. The server renders each part as escaped HTML; this only asks for them, and swaps them in.

const PAUSE_MS = 1500;
const LIVE = ["progress", "run", "failures"];
const ANALYSIS = ["results", "differences", "curves", "searches"];

const places = {};
let chosen = { study: "", arm: null, seed: null };

function add(tag, properties = {}, parent = document.body) {
  return parent.appendChild(Object.assign(document.createElement(tag), properties));
}

// What the reader has opened or scrolled stays so.
function swap(place, html) {
  const folds = () => [...place.querySelectorAll("details")];
  const scrolled = () => [...place.querySelectorAll(".scroll, .tail, #runs")];
  const opened = folds().map((fold) => fold.open);
  const offsets = scrolled().map((box) => [box.scrollLeft, box.scrollTop]);
  place.innerHTML = html;
  folds().forEach((fold, at) => (fold.open = opened[at] ?? fold.open));
  scrolled().forEach((box, at) => offsets[at] && box.scrollTo(...offsets[at]));
  markChosen();
}

function markChosen() {
  document.querySelector("#runs .chosen")?.classList.remove("chosen");
  const row = [...document.querySelectorAll("[data-arm]")].find((row) => row.dataset.arm === chosen.arm);
  row?.querySelector(`[value="${chosen.seed}"]`)?.classList.add("chosen");
}

async function ask(path, query = {}) {
  const reply = await fetch(`${path}?${new URLSearchParams(query)}`);
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

async function update(name) {
  const asked = chosen, place = places[name];
  if (!asked.study || (name === "run" && asked.arm === null)) return;
  const part = await ask("part", { name, ...asked, have: place.dataset.digest ?? "" });
  const isWanted = name === "run" ? asked === chosen : asked.study === chosen.study;
  if (part.html !== undefined && isWanted) {
    place.dataset.digest = part.digest;
    swap(place, part.html);
  }
}

function clear(names) {
  for (const name of names) {
    places[name].replaceChildren();
    delete places[name].dataset.digest;
  }
}

function choose(study) {
  chosen = { study, arm: null, seed: null };
  clear([...LIVE, ...ANALYSIS]);
}

async function updateStudies() {
  const { studies, waiting } = await ask("studies");
  const menu = places.menu;
  if (JSON.stringify([...menu.options].map((option) => option.value)) !== JSON.stringify(studies)) {
    menu.replaceChildren(...studies.map((study) => new Option(study, study)));
  }
  if (!studies.includes(chosen.study)) choose(studies[0] ?? "");
  menu.value = chosen.study;
  menu.hidden = studies.length < 2;
  return waiting;
}

async function repeat(round) {
  for (;;) {
    if (!document.hidden) await round().catch(complain);
    await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  }
}

function complain(error) {
  const isOffline = error instanceof TypeError;
  places.message.textContent = isOffline ? "The board doesn't answer, so this page is out of date." : error.message;
}

async function updateAll(names) {
  for (const name of names) await update(name);
}

async function onClick({ target }) {
  const row = target.closest("[data-arm]");
  if (target.id !== "close" && !(row && target.matches("button"))) return;
  chosen = { study: chosen.study, arm: row?.dataset.arm ?? null, seed: row ? target.value : null };
  clear(["run"]);
  markChosen();
  await update("run").catch(complain);
  places.run.scrollIntoView({ block: "nearest" });
}

export async function render() {
  add("link", { rel: "stylesheet", href: "tab.css" }, document.head);
  places.menu = add("select", { hidden: true, ariaLabel: "Study" });
  places.message = add("p", { id: "message", role: "status" });
  for (const name of [...LIVE, ...ANALYSIS]) places[name] = add("div");
  places.menu.onchange = () => {
    choose(places.menu.value);
    updateAll([...LIVE, ...ANALYSIS]).catch(complain);
  };
  document.body.onclick = onClick;
  await updateStudies().catch(complain);
  // Apart, so that a failure never waits for a plot.
  repeat(async () => {
    await updateAll(LIVE);
    places.message.textContent = await updateStudies();
  });
  repeat(() => updateAll(ANALYSIS));
}
