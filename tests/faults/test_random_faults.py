"""STALLWATCH_FAULTS_SEED chooses the faults, and STALLWATCH_FAULTS_ROUNDS how often each comes."""

import os
import random
import time

import psutil
import pytest

from tests.support.faults_audit import audit
from tests.support.processes import wait_for

SEED = int(os.environ.get("STALLWATCH_FAULTS_SEED", "1"))
ROUNDS = int(os.environ.get("STALLWATCH_FAULTS_ROUNDS", "1"))

pytestmark = [pytest.mark.faults, pytest.mark.timeout(300 + 120 * ROUNDS)]


class Faults:
    """Nothing waits for a recovery, so the next fault often strikes in the middle of one."""

    def __init__(self, lab, victims, chance):
        self.damaged = []
        self._lab, self._victims, self._chance = lab, victims, chance

    def strike(self):
        faults = [
            self.kill_agent,
            self.kill_nvml,
            self.kill_collector,
            self.partition,
            self.silence,
        ]
        faults += [self.fill_agent_disk, self.fill_database_disk, self.tear_record]
        faults += [self.corrupt_record, self.clock_forwards, self.clock_backwards]
        faults += [self.kill_postgres] if self._lab.postgres else []
        for fault in self._chance.sample(faults, len(faults)):
            agent = self._chance.choice(self._victims)
            print(time.strftime("%H:%M:%S", time.gmtime()), fault.__name__, f"agent{agent.number}")
            fault(agent)
            self._pause(0.6)

    def _pause(self, longest_seconds=1.5):
        time.sleep(self._chance.uniform(0, longest_seconds))

    def kill_agent(self, agent):
        agent.kill()
        agent.start()

    def kill_nvml(self, agent):
        wait_for(psutil.Process(agent.process.pid).children, "the NVML process")[0].kill()

    def kill_collector(self, agent):
        """The second time, it is at work on the backlog of the first."""
        self._lab.collector.kill()
        self._lab.collector.start()
        agent.wait_for_windows(1)
        oldest = agent.records()[:1]
        wait_for(lambda: agent.records()[:1] != oldest, "the backlog to move")
        self._lab.collector.kill()
        self._lab.collector.start()

    def kill_postgres(self, _agent):
        self._lab.wait_for_collector()
        server = psutil.Process(self._lab.postgres.process.pid)
        server.suspend()
        for process in (*server.children(), server):
            process.kill()
        self._lab.postgres.process.wait()
        self._pause()
        self._lab.postgres.start()

    def partition(self, agent):
        self._lab.collector.ip(f"link set to{agent.number} down")
        self._pause(3)
        self._lab.collector.ip(f"link set to{agent.number} up")

    def silence(self, agent):
        """Windows still arrive and are stored, but their acknowledgements vanish."""
        agent.wait_for_windows(1)
        agent.wait_for_delivery()
        self._lab.collector.ip(f"route add blackhole 10.0.{agent.number}.2/32")
        agent.wait_for_windows(2)
        agent.kill()
        self._lab.collector.ip(f"route del blackhole 10.0.{agent.number}.2/32")
        agent.start()

    def fill_agent_disk(self, agent):
        def has_struck():
            agent.disk.fill()  # Again and again, since each delivered window frees a block.
            return agent.has_logged("No space left on device")

        agent.wait_for_windows(1)
        with agent.disk.full():
            wait_for(has_struck, "the spool to find its disk full")
            agent.wait_for_windows(3)
        agent.wait_for_windows(2)  # Until then some are in memory only, and a kill would lose them.

    def fill_database_disk(self, agent):
        self._lab.wait_for_collector()
        with self._lab.database_disk.full():
            agent.wait_for_windows(10)
        if self._lab.postgres:
            self._lab.postgres.start()  # It stops if it cannot write its log.

    def tear_record(self, agent):
        self._damage(agent, lambda record, place: record[:place])

    def corrupt_record(self, agent):
        self._damage(agent, lambda r, place: r[:place] + bytes([r[place] ^ 1]) + r[place + 1 :])

    def clock_forwards(self, agent):
        # Kept under the five minutes beyond which a collector asks for a window later.
        agent.step_clock(min(self._chance.uniform(1, 60), 240 - agent.clock_seconds))

    def clock_backwards(self, agent):
        agent.step_clock(-self._chance.uniform(1, 5))

    def _damage(self, agent, change):
        self._lab.collector.ip(f"link set to{agent.number} down")
        agent.wait_for_windows(2)
        agent.kill()
        path = agent.records()[-2]
        record = path.read_bytes()
        self.damaged.append(record[10:])
        path.write_bytes(change(record, 6 + int(self._chance.random() * (len(record) - 6))))
        self._lab.collector.ip(f"link set to{agent.number} up")
        agent.start()


def test_nothing_is_missing_or_doubled_whatever_fails(lab):
    print(f"seed {SEED}")
    lab.collector.start()
    bystander = lab.add_agent("bystander", clock_seconds=-3600)
    victims = [lab.add_agent("twin"), lab.add_agent("twin", clock_seconds=90)]
    for agent in lab.agents:
        agent.wait_for_log("streaming to")
    # The bystander is never restarted: it has to find out by itself.
    lab.silence_connection(bystander)

    faults = Faults(lab, victims, random.Random(SEED))
    for _ in range(ROUNDS):
        faults.strike()
    for agent in lab.agents:
        agent.leave()

    spooled = [payload for agent in lab.agents for payload in agent.payloads()]
    unsure = [payload for agent in lab.agents for payload in agent.payloads("unsure")]
    stored = audit(lab.database_url, spooled, unsure + faults.damaged)
    print(f"{len(spooled)} windows spooled, {len(faults.damaged)} damaged, {stored} stored")
    logs = lab.logs()
    assert "a spool record is damaged" in logs
    assert "s3cret" not in logs
    assert "Traceback" not in logs
