// Prints the JavaScript client's milliseconds for a median list and for a batch of events.
import { json } from "node:stream/consumers";
import { Client } from "../clients/javascript/src/index.ts";

async function measureMs(sendRequest) {
  const startTime = performance.now();
  await sendRequest();
  return performance.now() - startTime;
}

const { url, userIds, events } = await json(process.stdin);
const client = new Client({ url });
const listTimes = [];
for (const userId of userIds) {
  listTimes.push(await measureMs(() => client.recommend({ user_id: userId })));
}
const medianMs = listTimes.sort((left, right) => left - right)[listTimes.length >> 1];
console.log(JSON.stringify([medianMs, await measureMs(() => client.addEvents(events))]));
