import { type ItemList, ListClient } from "./lists.ts";
import { Outbox, type TrackedEvent } from "./outbox.ts";
import { AccountSession, GuestSession, type Token, type TokenStorage } from "./session.ts";
import { type Schemas, Transport, type TransportOptions } from "./transport.ts";
import { observeVisibility } from "./visibility.ts";

export interface BrowserOptions extends TransportOptions {
  /** Where the guest's token is kept. The default is `localStorage`; null keeps it in memory. */
  storage?: TokenStorage | null;
  /** How long half of an entry must be visible to count as an impression. The default is 1,000. */
  minVisibleMs?: number;
  /** Receives the errors of background writes. The default is `console.error`. */
  onError?: (error: unknown) => void;
}

export interface TrackOptions {
  /** The displayed position, from 1, if it differs from the entry's position in the list. */
  position?: number;
  /** The event type of a click. The default is "click"; null tracks only the impression. */
  clickType?: string | null;
}

const TOKEN_CHECK_INTERVAL_MS = 30_000;
const MIDDLE_BUTTON = 1;

/** The client for pages. It acts for one user with a token, and needs no key. */
export class BrowserClient extends ListClient {
  readonly #transport: Transport;
  readonly #guest: GuestSession;
  readonly #minVisibleMs: number;
  readonly #onError: (error: unknown) => void;
  #outbox: Outbox;
  /** The number of entries before a later page of a list, by its cursor and by its entries' keys. */
  readonly #offsets = new Map<string, number>();
  readonly #shownKeys = new Set<string>();
  readonly #stopFunctions = new WeakMap<Element, () => void>();

  constructor(options: BrowserOptions) {
    super();
    this.#transport = new Transport(options);
    this.#guest = new GuestSession(this.#transport, options.storage);
    this.#minVisibleMs = options.minVisibleMs ?? 1000;
    this.#onError = options.onError ?? console.error;
    this.#outbox = new Outbox(this.#guest, this.#transport, this.#onError);

    // Mobile browsers may discard a hidden page without firing `pagehide`.
    addEventListener("pagehide", () => this.#outbox.sendBeacons());
    document.addEventListener("visibilitychange", () => {
      if (document.hidden) this.#outbox.sendBeacons();
      else this.#keepTokenValid();
    });
    setInterval(() => this.#keepTokenValid(), TOKEN_CHECK_INTERVAL_MS);
  }

  /** The id of the account, or of the guest, who is created on first use. */
  async getUserId(): Promise<string> {
    return (await this.#outbox.session.getToken()).user_id;
  }

  /**
   * Act for an account, and merge the guest's history into it. Call this on every page of a
   * signed-in user, before any other method. `fetchToken` must return the response of
   * `POST /tokens` from your server, and is called again when that token expires.
   */
  async signIn(fetchToken: () => Promise<Token>): Promise<void> {
    const previousDelivery = this.flush();
    const session: AccountSession = new AccountSession(async () => {
      const [token] = await Promise.all([fetchToken(), previousDelivery]);
      if (typeof token?.token !== "string") {
        throw new TypeError("fetchToken must return {token, user_id, expires_at}");
      }
      // Not on renewal: by then the stored guest may be someone else, in another tab.
      if (!session.token) await this.#guest.mergeIntoAccount(token);
      return token;
    });
    this.#outbox = new Outbox(session, this.#transport, this.#onError);
    await session.getToken();
  }

  /** Continue as a new guest. Resolves when the account's queued writes have been sent. */
  signOut(): Promise<void> {
    const previousDelivery = this.flush();
    this.#outbox = new Outbox(this.#guest, this.#transport, this.#onError);
    return previousDelivery;
  }

  /** Delete the guest's token from this browser, so that the next call creates a new guest. */
  async forgetGuest(): Promise<void> {
    await this.flush();
    this.#guest.forgetToken();
  }

  /** Send an event in the background. It counts in the next list that this client requests. */
  trackEvent(event: TrackedEvent): void {
    this.#outbox.addEvent(event);
  }

  /**
   * Report an impression of `entry` once `element` is visible, and send each click on `element`
   * with the list's id. Returns a function that stops tracking.
   */
  trackEntry(
    element: Element,
    list: Pick<ItemList, "list_id" | "items">,
    entry: Pick<Schemas["Entry"], "item_id">,
    { position, clickType = "click" }: TrackOptions = {},
  ): () => void {
    const { list_id } = list;
    const { item_id } = entry;
    const index = list.items.findIndex((other) => other.item_id === item_id);
    if (index < 0) throw new RangeError(`the list has no entry with the item_id ${item_id}`);
    const key = buildEntryKey(list_id, item_id);
    const shownPosition = position ?? (this.#offsets.get(key) ?? 0) + index + 1;

    const reportImpression = () => {
      if (!this.#shownKeys.has(key)) this.#outbox.addImpression(list_id, item_id, shownPosition);
      this.#shownKeys.add(key);
    };
    const reportClick = (event: Event) => {
      if (event.type === "auxclick" && (event as MouseEvent).button !== MIDDLE_BUTTON) return;
      reportImpression(); // a quick click precedes the visibility timer
      if (clickType) this.trackEvent({ item_id, list_id, type: clickType });
    };

    this.#stopFunctions.get(element)?.(); // frameworks reuse an element for another entry
    const controller = new AbortController();
    const { signal } = controller;
    element.addEventListener("click", reportClick, { capture: true, signal });
    element.addEventListener("auxclick", reportClick, { capture: true, signal });
    const stopObserving = observeVisibility(element, this.#minVisibleMs, reportImpression);
    const stopTracking = () => {
      controller.abort();
      stopObserving();
    };
    this.#stopFunctions.set(element, stopTracking);
    return stopTracking;
  }

  /** Send the queued events and impressions now. */
  flush(): Promise<void> {
    return this.#outbox.flush();
  }

  protected override async fetchList<Result>(path: string, body: object): Promise<Result> {
    const outbox = this.#outbox;
    await outbox.flushUnlessFailing();
    const result = await outbox.session.runWithToken(({ token }) =>
      this.#transport.send<Result>("POST", path, { body, credential: token, isIdempotent: true }),
    );
    const requests = (body as Partial<Schemas["PageBody"]>).rows ?? [body];
    const lists = (result as Partial<Schemas["PageRows"]>).rows ?? [result as ItemList];
    for (const [index, list] of lists.entries()) this.#recordOffsets(requests[index], list);
    return result;
  }

  #recordOffsets(request: Pick<Schemas["ListBody"], "cursor" | "offset">, list: ItemList): void {
    const offset = (request.cursor ? this.#offsets.get(request.cursor) : request.offset) ?? 0;
    if (list.next_cursor) this.#offsets.set(list.next_cursor, offset + list.items.length);
    if (!offset || !list.items) return; // facets have no items
    for (const { item_id } of list.items) {
      this.#offsets.set(buildEntryKey(list.list_id, item_id), offset);
    }
  }

  #keepTokenValid(): void {
    const { session } = this.#outbox;
    if (session.token && !document.hidden) session.getToken().catch(this.#onError);
  }
}

function buildEntryKey(listId: string, itemId: string): string {
  return `${listId} ${itemId}`;
}
