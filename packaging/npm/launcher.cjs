#!/usr/bin/env node
// Runs the mcplint binary from this platform's package, with the same streams, signals and exit status.
"use strict";

const { spawn } = require("node:child_process");
const fs = require("node:fs");
const { signals } = require("node:os").constants;
const { name, version, optionalDependencies } = require("./package.json");

const isWindows = process.platform === "win32";

/** @param {string} message @returns {never} */
function fail(message) {
  fs.writeSync(2, `error: ${message}\n`);
  process.exit(2);
}

/** @returns {string} */
function findBinary() {
  const platform = `${process.platform}-${process.arch}`;
  const wanted = `${name}-${platform}`;
  try {
    const binary = require.resolve(`${wanted}/mcplint${isWindows ? ".exe" : ""}`);
    fs.accessSync(binary, fs.constants.X_OK);
    return binary;
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND") fail(`cannot run mcplint: ${error.message}`);
    if (!(wanted in optionalDependencies)) fail(`mcplint has no package for ${platform}; build it with cargo`);
    fail(`the package ${wanted} is missing; install its version ${version} beside ${name}`);
  }
}

/** @param {string} binary @param {string[]} args */
function supervise(binary, args) {
  // A Windows console sends its events to the binary itself, and `kill` would end it at once.
  const caught = isWindows
    ? ["SIGINT", "SIGBREAK", "SIGHUP"]
    : ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2"];
  for (const signal of caught) process.on(signal, () => isWindows || child.kill(signal));

  // mcplint groups launches by the process that started them, which this one would hide.
  const env = { ...process.env, MCPLINT_LAUNCHER: `${process.pid} ${process.ppid}` };
  const child = spawn(binary, args, { env, stdio: "inherit" });
  child.on("error", (error) => fail(`cannot run mcplint: ${error.message}`));
  child.on("exit", (code, signal) => {
    process.exitCode = code ?? 128 + signals[signal];
    if (signal) process.removeAllListeners(signal).kill(process.pid, signal);
  });
}

const binary = findBinary();
const args = process.argv.slice(2);
// Since Node 22.15 the binary can take this process's place, so that even SIGKILL reaches it.
if (process.execve && !isWindows) process.execve(binary, [binary, ...args], process.env);
else supervise(binary, args);
