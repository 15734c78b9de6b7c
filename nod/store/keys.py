"""The name of every Redis key that Nod uses."""

from nod.conversation.values import Guard, Side

FORMAT = "nod:format"
FREEZE = "nod:freeze"
FREEZES_ASKED = "nod:freezes-asked"  # by whom, until they are verified, and by when each stops holding calls
FREEZE_ASKED_AT = "nod:freeze-asked-at"  # the latest
RESTORING = "nod:restoring"  # exists until a restore has finished
RELOADING = "nod:reloading"  # exists while `nod up` loads a new config
AUDIT = "nod:audit"
AUDIT_CHAIN = "nod:audit:chain"
AUDIT_ARCHIVE = "nod:audit:archive"  # its place and its head
AUDIT_LOCK = "nod:audit:lock"
SAVED_TOOLS = "nod:saved-tools"
SCHEDULES = "nod:schedules"  # those made in chat, by id
TICKS = "nod:ticks"  # the latest of each schedule
TOTALS = "nod:totals"
WAITING = "nod:waiting"  # approvals, as conversation:id, by the time they were asked
QUARANTINED = "nod:set-aside"  # why, by conversation
REMOVED = "nod:removed"  # conversations, by the time they went
SLACK_APP = "nod:slack-app"  # the bot user of the one app that this database serves
PROBE = "nod:probe"  # never exists
GRANTS = "nod:grants"  # their cards, likewise, by the time they end
CATALOGUE = "nod:catalogue"  # the traits of the workers' tools, by name
BOT_KEY = "nod:bot-key"  # the bots' public key
BOT_SECRETS = "nod:bot-secrets"  # the names of their secrets that have no well-known shape
FINGERPRINTS = "nod:fingerprints"  # of the workers' secrets, by variable, encrypted to that key
WORKER_KEYS = "nod:worker-keys"  # each worker's public key
REVIEWS = "nod:reviews"  # cards whose glass was broken, until another approver has looked
INCIDENTS = "nod:incidents"  # the open ones, by the time they become stale
BRIEFS = "nod:incident-briefs"  # of the same, by conversation
CHANGES = "nod:changes"  # the past hour's calls that may have changed something, as conversation:id
LOCK_WAITERS = "nod:lock-waiters"  # by conversation
AWAITED = "nod:awaited"  # clients' calls, by when they count as abandoned
RUNBOOKS = "nod:runbooks"  # the names of those that have a record
RESTORED_AT = "nod:restored-at"
LEFTOVERS = "nod:leftovers"  # what Slack still shows of purged conversations
ABSENT_SCHEDULES = "nod:ticks:absent"  # those that have a tick, but have left the config
MODEL_PAUSES = "nod:model-pauses"  # when each model may be asked again, after a rate limit
ITEMS_ADDED = "nod:items-added"  # how many notes and schedules were ever kept
LATEST_START = "started"
ABANDONED = "nod:abandoned"  # how many timed-out functions still run, by worker
REPLICATED = "nod:replicated"  # written only so that WAIT has a write to wait for
PULSE = "nod:pulse"  # since when Redis has been answering without a gap
HEARING = "nod:hearing"  # when a bot first and last heard Slack, the gap that is unread, and who reads it
FORMER_PRIMARY = "nod:former-primary"  # its replication id, once the cards have been redrawn


def journal(conversation: str) -> str:
    return f"nod:journal:{conversation}"


def fingerprints_for(worker_key: str) -> str:
    """Those of the bots' secrets, by variable, encrypted to that key."""
    return f"nod:fingerprints:{worker_key}"


def due(side: Side) -> str:
    return f"nod:due:{side}"


def alive(side: Side) -> str:
    return f"nod:alive:{side}"


def pulse(side: Side) -> str:
    """Since when that side has had a live process without a gap."""
    return f"nod:pulse:{side}"


def loaded(side: Side, process: str) -> str:
    """The digest of the config that a live process read."""
    return f"nod:loaded:{side}:{process}"


def lease(side: Side, conversation: str) -> str:
    return f"nod:lease:{side}:{conversation}"


def delivery(conversation: str) -> str:
    return f"nod:delivery:{conversation}"


def told_of_quarantine(conversation: str) -> str:
    """The journal's length when people were last told that it is set aside."""
    return f"nod:told-aside:{conversation}"


def faults(side: Side, conversation: str, position: int) -> str:
    return f"nod:faults:{side}:{conversation}:{position}"


def owned_keys(conversation: str) -> str:
    """A set of the further keys that go when the conversation goes."""
    return f"nod:belongings:{conversation}"


def revisions(conversation: str) -> str:
    """The edits and deletions of its messages in Slack, by time."""
    return f"nod:revisions:{conversation}"


def output(conversation: str, call: str) -> str:
    return f"nod:output:{conversation}:{call}"


def snapshot(conversation: str, call: str) -> str:
    return f"nod:snapshot:{conversation}:{call}"


def waiting_for(approver: str) -> str:
    return f"nod:waiting:{approver}"


def thread(channel: str, ts: str) -> str:
    return f"nod:thread:{channel}:{ts}"


def run_shown(channel: str, ts: str) -> str:
    """The conversation and call, of a card that is posted outside its own thread."""
    return f"nod:run-shown:{channel}:{ts}"


def seen(arrival: str) -> str:
    return f"nod:seen:{arrival}"


def prompt(digest: str) -> str:
    return f"nod:prompt:{digest}"


def prompt_users(digest: str) -> str:
    """The conversations that name it. A prompt that an earlier release stored has no such set, and stays."""
    return f"nod:prompt-users:{digest}"


def prompts_of(conversation: str) -> str:
    return f"nod:prompts-of:{conversation}"


def throttle(method: str, channel: str = "") -> str:
    return f"nod:throttle:{method}:{channel}" if channel else f"nod:throttle:{method}"


def queue(side: Side) -> str:
    """An RQ queue's name. RQ puts its own prefix in front."""
    return f"nod-{side}"


def requests(person: str) -> str:
    return f"nod:requests:{person}"


def home_visit(person: str) -> str:
    return f"nod:home-visit:{person}"


def picture(conversation: str, file: str) -> str:
    return f"nod:picture:{conversation}:{file}"


def progress(conversation: str) -> str:
    return f"nod:progress:{conversation}"


def progress_updates(now: float) -> str:
    return f"nod:progress-updates:{int(now // 60)}"


def strained(method: str) -> str:
    """Exists for a while after Slack throttled this method."""
    return f"nod:strained:{method}"


def stop(conversation: str) -> str:
    return f"nod:stop:{conversation}"


def spent(conversation: str) -> str:
    """Steps and tokens of the request in hand, its subagents included."""
    return f"nod:spent:{conversation}"


def spent_on(now: float) -> str:
    return f"nod:spent-on:{int(now // 86400)}"


def notes(channel: str) -> str:
    return f"nod:notes:{channel}"


def history(channel: str) -> str:
    """The channel's conversations, by the time of their latest request."""
    return f"nod:history:{channel}"


def lock(name: str) -> str:
    return f"nod:lock:{name}"


def changed(subject: str) -> str:
    """When something last changed under a lock, or in a thread that offers Undo."""
    return f"nod:changed:{subject}"


def latest_calls(tool: str) -> str:
    """The starts of a tool that changes things, the newest first."""
    return f"nod:latest-calls:{tool}"


def same_call(fingerprint: str) -> str:
    """A hash of sightings: one for each card that waits, and the latest start."""
    return f"nod:same:{fingerprint}"


def incident(alert: str) -> str:
    return f"nod:incident:{alert}"


def episodes(topic: str) -> str:
    return f"nod:episodes:{topic}"


def runs(trigger: str) -> str:
    """When its latest runs began, the newest first."""
    return f"nod:runs:{trigger}"


def held(trigger: str) -> str:
    """The incidents that wait for room to be investigated, the worst first."""
    return f"nod:held:{trigger}"


def groupings(trigger: str) -> str:
    """Each `group_by` that the trigger has had, by when it was last used."""
    return f"nod:groupings:{trigger}"


def storm(trigger: str) -> str:
    return f"nod:storm:{trigger}"


def call(conversation: str) -> str:
    """A hash: how a client's call stands."""
    return f"nod:call:{conversation}"


def calls_by(client: str, now: float) -> str:
    return f"nod:calls-by:{client}:{int(now // 60)}"


def tools_of(client: str) -> str:
    return f"nod:tools-of:{client}"


def record(runbook: str) -> str:
    """A hash: its present version, each version's runs and streak, and what its channel was last told."""
    return f"nod:record:{runbook}"


def fixes(runbook: str, version: str) -> str:
    """Its verified runs, by the time they ended."""
    return f"nod:fixes:{runbook}:{version}"


def uses(rule: str) -> str:
    """When a rule with a limit let calls start, the newest first."""
    return f"nod:uses:{rule}"


def guarded(guard: Guard) -> list[str]:
    """The command that reads what a guard is about."""
    match guard.subject:
        case "freeze":
            return ["GET", FREEZE]
        case "time":
            return ["TIME"]
        case "exists":
            return ["EXISTS", journal(guard.name)]
        case "journal":
            return ["LLEN", journal(guard.name)]
        case "tick":
            return ["HGET", TICKS, guard.name]
        case "schedule":
            return ["HEXISTS", SCHEDULES, guard.name]
        case "lock":
            return ["GET", lock(guard.name)]
        case "changed":
            return ["GET", changed(guard.name)]
        case "waiters":
            return ["HVALS", LOCK_WAITERS]
        case "calls":
            return ["LRANGE", latest_calls(guard.name), "0", "-1"]
        case "items":
            return ["GET", ITEMS_ADDED]
        case "seen":
            return ["EXISTS", seen(guard.name)]
        case "thread":
            return ["GET", thread(*guard.name.split(":"))]
        case "incident":
            return ["HGET", incident(guard.name), "version"]
        case "runs":
            return ["LINDEX", runs(guard.name), "0"]
        case "storm":
            return ["GET", storm(guard.name)]
        case "call":
            return ["HGET", call(guard.name), "changes"]
        case "limit":
            rule, _, limit = guard.name.partition(":")
            return ["LINDEX", uses(rule), str(int(limit) - 1)]
        case "record":
            runbook, _, version = guard.name.partition(":")
            return ["HGET", record(runbook), f"{version}:streak"]
        case "told":
            return ["HGET", record(guard.name), "told"]
        case "restore":
            return ["GET", RESTORED_AT]
        case "start":
            return ["HGET", same_call(guard.name), LATEST_START]
