// @ts-check
// A server that computes on its event loop. Its argument is a loopback port.
import { createServer } from "node:http";

const workMs = 5; // as in servers.go

/**
 * Goes by the clock, so that the capacity is the same on every machine.
 * @param {import("node:http").IncomingMessage} _request
 * @param {import("node:http").ServerResponse} response
 * @returns {void}
 */
function compute(_request, response) {
  const end = performance.now() + workMs;
  while (performance.now() < end);
  response.end("ok");
}

createServer(compute).listen(Number(process.argv[2]), "127.0.0.1");
