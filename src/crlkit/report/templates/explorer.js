// The page owns the state: one picture, and the variables that are set. Every action changes it at once,
// and the server only draws it. So a slow answer can never undo a later action.

const byId = id => document.getElementById(id);
const number = byId("picture"), view = byId("view"), fileInput = byId("upload");
const state = new URLSearchParams(location.search);
let values = new Map(), isDrawing = false, choices = 0, addressTimer;

class Control {
  constructor(element) {
    this.name = JSON.parse(element.dataset.name);
    this.key = `do.${this.name}`;
    this.slider = element.querySelector("[type=range]");
    this.field = element.querySelector("[type=number], select");
    this.box = element.querySelector("[type=checkbox]");
    this.slider?.addEventListener("input", () => this.set(this.slider.value));
    this.field.addEventListener("input", () => {
      this.isTyping = Boolean(this.slider);
      if (this.field.value) this.set(this.field.value);
    });
    this.field.addEventListener("blur", () => {
      this.isTyping = false;
      this.show();
    });
    this.box.addEventListener("change", () => (this.box.checked ? this.hold() : this.release()));
    onEnter(this.box, () => this.box.click());
    if (this.slider) for (const input of [this.slider, this.field]) onEnter(input, () => this.hold());
  }

  set(value) {
    state.set(this.key, value);
    changed();
  }

  hold() {
    this.set(this.field.value || (this.slider ?? this.field.options[0]).value);
  }

  release() {
    state.delete(this.key);
    changed();
  }

  show() {
    const asked = state.get(this.key), value = values.get(this.name);
    this.box.checked = asked !== null;
    if (!this.slider) {
      if (asked === null) this.field.selectedIndex = value ?? -1;
      else this.field.value = asked;
      return;
    }
    const digits = Math.max(0, Number(this.slider.dataset.digits) + 1);
    // An address may hold a relative change, whose outcome only the server knows.
    const text = asked && isFinite(asked) ? asked : value?.toFixed(digits) ?? "";
    if (text) this.slider.value = text;
    if (!this.isTyping) this.field.value = text;
  }
}

const controls = [...document.querySelectorAll(".control")].map(element => new Control(element));

function onEnter(element, action) {
  element.addEventListener("keydown", event => event.key === "Enter" && action());
}

function changed() {
  controls.forEach(control => control.show());
  for (const link of document.querySelectorAll("[data-path]")) link.href = `${link.dataset.path}?${state}`;
  // Browsers limit how often the address may change.
  clearTimeout(addressTimer);
  addressTimer = setTimeout(() => history.replaceState(null, "", `${location.pathname}${`${state}` && "?"}${state}`), 100);
  if (!isDrawing && (number || state.has("upload"))) draw();
}

// One request is under way at a time, and the states that came and went meanwhile are never asked for.
async function draw() {
  view.ariaBusy = isDrawing = true;
  let query;
  do {
    query = `${state}`;
    const answer = await ask(`view?${query}`);
    const content = document.createElement("div");
    content.innerHTML = answer.html ?? "";
    await Promise.allSettled([...content.querySelectorAll("img")].map(picture => picture.decode()));
    // During a drag, an outdated picture is still the newest there is.
    if (answer.html) view.replaceChildren(...content.children);
    if (query === `${state}`) settle(answer);
  } while (query !== `${state}`);
  view.ariaBusy = isDrawing = false;
}

function settle(answer) {
  byId("alert").textContent = answer.error ?? "";
  byId("explorer").classList.toggle("refused", Boolean(answer.error));
  byId("save").hidden = Boolean(answer.error);
  if (answer.error) return;
  values = new Map(Object.entries(answer.values));
  controls.forEach(control => control.show());
  // Each word is a box of its own, so that no line breaks at a hyphen.
  const words = answer.command.split(/(?<= )/);
  byId("command").replaceChildren(...words.map(textContent => Object.assign(document.createElement("span"), {textContent})));
  byId("recipe").hidden = !answer.command;
  byId("input").download = answer.file;
  byId("input").hidden = byId("needs-input").hidden = answer.hasFile;
}

async function ask(address, options) {
  try {
    const response = await fetch(address, options);
    return response.status < 500 ? await response.json() : {error: "The explorer failed. Its terminal shows why."};
  } catch {
    return {error: "The explorer does not answer. Is it still running?"};
  }
}

function showNumber() {
  if (number) number.value = state.has("upload") ? "" : state.get("picture") ?? 1;
}

number?.addEventListener("input", () => {
  if (!number.value) return;
  choices++;
  state.delete("upload");
  state.set("picture", number.valueAsNumber);
  changed();
});
number?.addEventListener("blur", showNumber);

byId("choose").addEventListener("click", () => fileInput.click());
fileInput.addEventListener("change", async () => {
  const [file] = fileInput.files, limit = Number(fileInput.dataset.limit);
  if (!file) return;
  const choice = ++choices;
  fileInput.value = ""; // so that the same file can be chosen again
  const answer = file.size > limit
    ? {error: `${file.name} is over ${limit / 1e6} MB. Use \`crlkit intervene\` for it.`}
    : await ask(`upload?${new URLSearchParams({name: file.name})}`, {method: "POST", body: file});
  if (choice !== choices) return;
  byId("alert").textContent = answer.error ?? "";
  if (answer.error) return;
  state.delete("picture");
  state.set("upload", answer.upload);
  showNumber();
  changed();
});

byId("release").addEventListener("click", () => {
  for (const key of [...state.keys()]) if (key.startsWith("do.")) state.delete(key);
  changed();
});
byId("copy").addEventListener("click", () => navigator.clipboard.writeText(byId("command").textContent));

showNumber();
changed();
