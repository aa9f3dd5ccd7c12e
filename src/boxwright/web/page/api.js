// Requests to the station, with the token if there is one.

import { word } from "./words.js";

const TOKEN_KEY = "boxwright-token";
const PATIENCE_MS = 60_000;

/** The `signal` for a request that may take as long as it needs. */
export const NO_LIMIT = new AbortController().signal;

/** The station said no. `reason` is for programs, and the message for people. */
export class Refused extends Error {
  constructor(reason, message) {
    super(message);
    this.reason = reason;
  }
}

export function storedToken() {
  return sessionStorage.getItem(TOKEN_KEY) ?? localStorage.getItem(TOKEN_KEY);
}

/** A token that is to `stay` outlives the tab, as a panel on the wall needs. */
export function storeToken(token, { stay }) {
  forgetToken();
  (stay ? localStorage : sessionStorage).setItem(TOKEN_KEY, token);
}

export function forgetToken() {
  sessionStorage.removeItem(TOKEN_KEY);
  localStorage.removeItem(TOKEN_KEY);
}

/** Return the response, or throw. Paths are relative, so that a proxy may add a prefix. */
export async function request(path, { method = "GET", query = {}, body, signal, token } = {}) {
  const headers = {};
  const bearer = token ?? storedToken();
  if (bearer) headers.Authorization = `Bearer ${bearer}`;
  const isFile = body instanceof Blob;
  if (body !== undefined) headers["Content-Type"] = isFile ? "application/octet-stream" : "application/json";
  const given = Object.entries(query).filter(([, value]) => value != null && value !== "");
  const address = given.length ? `${path}?${new URLSearchParams(given)}` : path;
  const response = await fetch(address, {
    method,
    headers,
    body: isFile ? body : JSON.stringify(body),
    signal: signal ?? AbortSignal.timeout(PATIENCE_MS),
  });
  if (response.ok) return response;
  const refusal = await response.json().catch(() => ({}));
  throw new Refused(refusal.refused, refusal.message ?? word("common.odd_answer", { status: response.status }));
}

export async function get(path, query) {
  return (await request(path, { query })).json();
}

export async function send(method, path, body) {
  return (await request(path, { method, body })).json();
}

/** Save what the station sends, under the name that it gives. Of a part of it, nothing is saved. */
export async function download(path, query) {
  const response = await request(path, { query, signal: NO_LIMIT });
  const [, name] = response.headers.get("Content-Disposition").split("''");
  const blob = await response.blob().catch(() => {
    throw new Refused("cut_short", word("common.cut_short"));
  });
  const address = URL.createObjectURL(blob);
  saveAs(address, decodeURIComponent(name));
  setTimeout(() => URL.revokeObjectURL(address), PATIENCE_MS);
}

export function saveAs(address, name) {
  Object.assign(document.createElement("a"), { href: address, download: name }).click();
}

export function inWords(error) {
  return error instanceof Refused ? error.message : word("common.no_answer");
}

export function pause(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}
