import { ListClient } from "./lists.ts";
import {
  buildPath,
  generateId,
  type Id,
  type RequestOptions,
  type Schemas,
  Transport,
  type TransportOptions,
} from "./transport.ts";

export interface ClientOptions extends TransportOptions {
  /** An API key. Never put one in a page: use `BrowserClient` there. */
  key?: string | undefined;
}

type Records<Name extends keyof Schemas> = Schemas[Name] | Schemas[Name][];
type Page<Record> = { items: Record[]; next_cursor: string | number | null };

const PAGE_SIZE = 1000;

/** The client for servers. Each write is one atomic request. */
export class Client extends ListClient {
  readonly #transport: Transport;
  readonly #key: string | undefined;

  constructor(options: ClientOptions) {
    super();
    this.#transport = new Transport(options);
    this.#key = options.key;
  }

  /** Call any route. */
  request<Result = unknown>(method: string, path: string, options: RequestOptions = {}) {
    return this.#transport.send<Result>(method, path, { ...options, credential: this.#key });
  }

  async addItems(items: Records<"NewItem">): Promise<Schemas["Counts"]> {
    return this.#postJson("/items", items);
  }

  /** Merge changes into existing items. */
  async updateItems(items: Records<"NamedItemPatch">): Promise<Schemas["Counts"]> {
    return this.request("PATCH", "/items", { body: items, isIdempotent: true });
  }

  async addUsers(users: Records<"NewUser">): Promise<Schemas["Counts"]> {
    return this.#postJson("/users", users);
  }

  /** An event without an `id` or a `timestamp` gets an `id`, so that a retry is stored once. */
  async addEvents(events: Records<"NewEvent">): Promise<Schemas["EventCounts"]> {
    const identify = (event: Schemas["NewEvent"]) =>
      (event.id ?? event.timestamp ?? null) === null ? { ...event, id: generateId() } : event;
    return this.#postJson("/events", [events].flat().map(identify));
  }

  async addRatings(ratings: Records<"NewRating">): Promise<Schemas["RowCounts"]> {
    return this.#postJson("/ratings", ratings);
  }

  /** A list without a `list_id` or a `timestamp` gets the current time, for the same reason. */
  async addImpressions(lists: Records<"NewImpression">): Promise<Schemas["ImpressionCounts"]> {
    const identify = (list: Schemas["NewImpression"]) =>
      list.list_id ? list : { ...list, timestamp: list.timestamp ?? Date.now() / 1000 };
    return this.#postJson("/impressions", [lists].flat().map(identify));
  }

  /** A token for one user, to hand to that user's `BrowserClient.signIn`. */
  async createToken(userId: Id): Promise<Schemas["Token"]> {
    return this.#postJson("/tokens", { user_id: userId });
  }

  /** Move a guest's history to the account `userId`. */
  async mergeUser(userId: Id, { guestId }: { guestId: Id }): Promise<Schemas["User"]> {
    return this.request("POST", buildPath("users", userId, "merge"), { body: { from: guestId } });
  }

  async deleteItem(itemId: Id): Promise<Schemas["Item"]> {
    return this.request("DELETE", buildPath("items", itemId));
  }

  async deleteItems(itemIds: Id[]): Promise<Schemas["DeletionCounts"]> {
    return this.#postJson("/items/delete", { ids: itemIds });
  }

  async deleteUser(userId: Id): Promise<Schemas["User"]> {
    return this.request("DELETE", buildPath("users", userId));
  }

  async predictRatings(pairs: Schemas["Pair"][]): Promise<Schemas["Prediction"][]> {
    return (await this.#postJson<Schemas["Predictions"]>("/predictions", { pairs })).predictions;
  }

  async getItem(itemId: Id): Promise<Schemas["Item"]> {
    return this.request("GET", buildPath("items", itemId));
  }

  async getUser(userId: Id): Promise<Schemas["User"]> {
    return this.request("GET", buildPath("users", userId));
  }

  iterItems(search?: string): AsyncGenerator<Schemas["Item"]> {
    return this.#iterRecords("/items", search);
  }

  iterUsers(search?: string): AsyncGenerator<Schemas["User"]> {
    return this.#iterRecords("/users", search);
  }

  /** The user's events, newest first. */
  iterEvents(userId: Id): AsyncGenerator<Schemas["Event"]> {
    return this.#iterRecords(buildPath("users", userId, "events"));
  }

  iterRatings(userId: Id): AsyncGenerator<Schemas["Rating"]> {
    return this.#iterRecords(buildPath("users", userId, "ratings"));
  }

  async putScenario(name: string, body: Schemas["Scenario"]): Promise<Schemas["SavedScenario"]> {
    return this.request("PUT", buildPath("admin", "scenarios", name), { body });
  }

  async getScenarioResults(name: string): Promise<Schemas["Results"]> {
    return this.request("GET", buildPath("admin", "scenarios", name, "results"));
  }

  protected override fetchList<Result>(path: string, body: object): Promise<Result> {
    return this.#postJson(path, body);
  }

  #postJson<Result>(path: string, body: unknown): Promise<Result> {
    return this.request("POST", path, { body, isIdempotent: true });
  }

  async *#iterRecords<Record>(path: string, search?: string): AsyncGenerator<Record> {
    let cursor: Page<Record>["next_cursor"] = null;
    do {
      const query = { limit: PAGE_SIZE, search, cursor };
      const page: Page<Record> = await this.request("GET", path, { query });
      yield* page.items;
      cursor = page.next_cursor;
    } while (cursor !== null);
  }
}
