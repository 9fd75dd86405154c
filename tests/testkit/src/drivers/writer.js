// Usage: URI=... node writer.js DRIVER CONNECTIONS. Prints a connection's number for each write, and reconnects after errors.

const { setTimeout: sleep } = require("node:timers/promises");

const complain = (error) => console.error(String(error));

async function nodePostgres(written) {
  const { Client } = require("pg");
  const client = new Client({ connectionString: process.env.URI }).on("error", complain);
  try {
    await client.connect();
    for (;;) {
      await client.query("insert into beats select pg_sleep(0.25)::text");
      written();
    }
  } finally {
    client.end().catch(complain);
  }
}

async function ioredis(written) {
  const Redis = require("ioredis");
  const client = new Redis(process.env.URI).on("error", complain);
  try {
    for (;;) {
      await client.blpop("empty", 0.25);
      await client.incr("beats");
      written();
    }
  } finally {
    client.disconnect();
  }
}

async function keepWriting(write, number) {
  for (;;) {
    await write(() => console.log(String(number))).catch(complain);
    await sleep(100);
  }
}

const driver = { "node-postgres": nodePostgres, ioredis }[process.argv[2]];
for (let number = 0; number < Number(process.argv[3]); number++) {
  keepWriting(driver, number);
}
