"use strict";
// Every number and coordinate comes ready from Python. This only shows the chosen frame.
const byId = (id) => document.getElementById(id);
const runs = JSON.parse(byId("runs").textContent);
const [slider, play] = ["slider", "play"].map(byId);
let run;
let wanted = 0; // the step that the reader chose, which a shorter run may not reach
let timer = null;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function draw(name, frames, frame) {
  const panel = byId(name);
  const trail = frames.slice(0, frame + 1).map((each) => each.trail).join("");
  panel.querySelector(".trail").setAttribute("d", trail);
  panel.querySelector(".now").setAttribute("d", frames[frame].now);
  panel.querySelector(".members").setAttribute("d", frames[frame].members);
  panel.classList.toggle("outside", frames[frame].outside);
}

function show() {
  const frame = slider.valueAsNumber;
  byId("step").textContent = run.labels[frame];
  slider.setAttribute("aria-valuetext", run.labels[frame]);
  for (const [name, frames] of Object.entries(run.shapes)) draw(name, frames, frame);
  document.querySelectorAll("#values td:first-of-type").forEach((cell, k) => {
    cell.textContent = run.values[frame][k];
  });
  byId("start").hidden = frame > 0;
  const lines = run.updates[frame].flatMap(([name, sums]) => [
    element("dt", name),
    ...sums.map((sum) => element("dd", sum)),
  ]);
  byId("update").replaceChildren(...lines);
}

function go(frame) {
  slider.value = frame;
  wanted = run.steps[slider.valueAsNumber];
  show();
}

function pause() {
  clearInterval(timer);
  timer = null;
  play.textContent = play.dataset.play;
}

function move(frames) {
  pause();
  go(slider.valueAsNumber + frames);
}

function advance() {
  go(slider.valueAsNumber + 1);
  if (slider.value === slider.max) pause();
}

function toggle() {
  if (timer !== null) return pause();
  if (slider.value === slider.max) go(0);
  timer = setInterval(advance, Math.max(80, Math.min(600, 9000 / run.steps.length)));
  play.textContent = play.dataset.pause;
}

function choose() {
  const chosen = document.querySelector("[name=rate]:checked").value;
  run = runs[chosen];
  byId("panels").replaceChildren(byId(`panels-${chosen}`).content.cloneNode(true));
  for (const id of ["rule", "outcome"]) byId(id).textContent = run[id];
  byId("command").firstElementChild.textContent = run.command;
  slider.max = run.steps.length - 1;
  slider.value = run.steps.findLastIndex((step) => step <= wanted);
  show();
}

function press(event) {
  const all = run.steps.length;
  const frames = { ArrowLeft: -1, ArrowRight: 1, Home: -all, End: all }[event.key];
  const taken = event.target.matches("input, .scrolls") || event.altKey || event.ctrlKey || event.metaKey;
  if (frames === undefined || taken) return;
  event.preventDefault();
  move(frames);
}

play.addEventListener("click", toggle);
byId("previous").addEventListener("click", () => move(-1));
byId("next").addEventListener("click", () => move(1));
slider.addEventListener("input", () => move(0));
byId("rates").addEventListener("change", choose);
document.addEventListener("keydown", press);
// After Back, a browser may restore the checked rate once this script has run.
window.addEventListener("pageshow", () => setTimeout(choose));
choose();
