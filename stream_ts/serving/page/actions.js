// What each button does. An action gets the data on show, and the arm if the button is an arm's.

export * from "./actions-account.js";
export * from "./actions-arms.js";
export * from "./actions-experiment.js";

export const skip = () => document.querySelector("h1")?.focus();
