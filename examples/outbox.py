"""Texting each subject its arm exactly once, even if this script is killed or the gateway fails. Run it again."""

import sqlite3

from tsna_sdk import Design, Experiment, SubjectAllocated

# A simulated text-message gateway. Like a real one, it ignores a request with a duplicate idempotency key.
gateway = sqlite3.connect("gateway.db", isolation_level=None)
gateway.execute("CREATE TABLE IF NOT EXISTS sent (key TEXT PRIMARY KEY, phone TEXT, message TEXT)")


def send_text(event):
    message = f"You are in the {event.arm} group."
    gateway.execute("INSERT OR IGNORE INTO sent VALUES (?, ?, ?)", [event.id, event.subject, message])


with Experiment.create("outbox.tsna", Design(budget=30, method="balanced"), resume=True) as trial:
    for number in range(30):
        trial.allocate(f"555-01{number:02}")
        trial.consume("texts", send_text, SubjectAllocated)

print(gateway.execute("SELECT count(*) FROM sent").fetchone()[0], "texts were sent.")
gateway.close()
