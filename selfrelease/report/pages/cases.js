// Every value reaches the page as a text node. Cases are drawn a page at a time, and their details on opening.
const PAGE = 100;
const OPEN_AT_FIRST = 3;
const byId = (id) => document.getElementById(id);
const cases = JSON.parse(byId("data").textContent);
const severalBlueprints = new Set(cases.map((each) => each.blueprint)).size > 1;
let matches = [];

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function trace(calls) {
  const steps = calls.map((call) => facts(Object.entries(call)));
  return element("details", "", element("summary", "", `${calls.length} model call(s)`), ...steps);
}

function facts(rows) {
  const shown = (value) => (value instanceof Node ? value : element("pre", "", value));
  const pairs = rows.filter(([, value]) => value);
  return element("dl", "", ...pairs.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", shown(value))]));
}

function details(each) {
  const sides = each.main ? [["main", each.main], ["candidate", each.candidate]] : [];
  const difference = each.difference?.map(([tag, words]) => element(tag, "", words));
  return facts([
    ["input", each.input],
    ["expected", each.expected],
    ...sides.map(([name, answer]) => [name, answer.text]),
    ["difference", difference && element("pre", "", ...difference)],
    ["trials", `${each.trials}\n(P passed, F failed)`],
    ["fault", each.fault],
    ["outputs", !each.main && !each.fault && "not on this page, but in the audit record"],
    ...sides.map(([name, answer]) => [`${name} trace`, answer.trace.length && trace(answer.trace)]),
  ]);
}

function row(each, isOpen) {
  const colour = /egressed/.test(each.group) ? "discard" : /^(Probably f|F)ixed/.test(each.group) ? "promote" : "faint";
  const id = severalBlueprints ? `${each.blueprint}: ${each.id}` : each.id;
  const heading = [element("b", colour, each.group), element("span", "id", id), element("span", "faint", each.passes)];
  const made = element("details", "", element("summary", "", ...heading));
  made.addEventListener("toggle", () => made.append(details(each)), { once: true });
  made.open = isOpen;
  return made;
}

function showMore() {
  const list = byId("cases");
  const drawn = list.children.length;
  list.append(...matches.slice(drawn, drawn + PAGE).map((each, place) => row(each, drawn + place < OPEN_AT_FIRST)));
  byId("more").hidden = list.children.length === matches.length;
}

function filter() {
  const group = byId("group").value;
  const sought = byId("search").value.toLowerCase();
  matches = cases.filter((each) => (!group || each.group === group) && each.words.includes(sought));
  byId("count").textContent = `${matches.length.toLocaleString("en")} of ${cases.length.toLocaleString("en")}`;
  byId("cases").replaceChildren();
  showMore();
}

const sizes = new Map();
for (const each of cases) {
  each.words = [each.id, each.input, each.expected, each.main?.text, each.candidate?.text].join("\n").toLowerCase();
  sizes.set(each.group, (sizes.get(each.group) ?? 0) + 1);
}
byId("group").append(new Option("All cases", ""), ...[...sizes].map(([name, size]) => new Option(`${name} (${size})`, name)));
byId("group").addEventListener("change", filter);
byId("search").addEventListener("input", filter);
byId("more").addEventListener("click", showMore);
filter();
