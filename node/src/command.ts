#!/usr/bin/env node
import { native } from "./native.js";

process.exit(native.run(["actum", ...process.argv.slice(2)]));
