from rankband_node.replication.machine.in_sync import InSync, Member, may_lead

A, B, C = Member("a", "1"), Member("b", "1"), Member("c", "1")


def leading(*in_sync, stored=10):
    """`A` as primary of an epoch that opened at position 10."""
    rules = InSync(A, in_sync, least=2, opening=10)
    rules.place("abc")
    for member in {A, *in_sync} if stored else ():
        rules.stored(member, stored)
    return rules


def store(rules, position, *members):
    for member in members:
        rules.stored(member, position)
    return rules.committed


def test_a_record_commits_when_every_in_sync_replica_has_it():
    rules = leading(A, B, C)
    assert store(rules, 11, A, B) == 10
    assert store(rules, 11, C) == 11


def test_records_of_an_earlier_epoch_commit_only_with_the_opening_record():
    rules = leading(A, B, stored=9)
    assert rules.committed == 0
    assert store(rules, 10, A, B) == 10


def test_a_slow_backup_is_awaited_until_etcd_confirms_its_removal():
    rules = leading(A, B, C)
    rules.faltered("c")
    assert rules.next_set() == {A, B}
    rules.proposing(frozenset({A, B}))
    assert store(rules, 11, A, B) == 10
    rules.accepted(frozenset({A, B}))
    assert (rules.committed, rules.next_set()) == (11, None)


def test_the_set_never_shrinks_below_the_minimum_but_a_member_is_replaced():
    rules = leading(A, B)
    rules.faltered("b")
    assert (store(rules, 11, A), rules.next_set()) == (10, None)
    rules.stored(C, 11)
    rules.kept_up(C)
    assert rules.next_set() == {A, C}


def test_a_returning_backup_is_awaited_before_it_is_proposed():
    rules = leading(A, B)
    store(rules, 11, A, B)
    rules.stored(C, 10)
    rules.kept_up(C)
    assert (store(rules, 12, A, B), rules.next_set()) == (11, None)
    rules.stored(C, 12)
    assert (rules.committed, rules.next_set()) == (12, {A, B, C})


def test_a_proposal_that_timed_out_keeps_its_members_awaited_until_another_succeeds():
    rules = leading(A, B)
    rules.stored(C, 10)
    rules.kept_up(C)
    rules.proposing(rules.next_set())
    rules.faltered("c")
    assert (store(rules, 11, A, B), rules.next_set()) == (10, {A, B})
    rules.proposing(frozenset({A, B}))
    rules.accepted(frozenset({A, B}))
    assert rules.committed == 11


def test_a_node_with_a_new_log_does_not_stand_in_for_its_old_one():
    rules, wiped = leading(A, B), Member("b", "2")
    assert store(rules, 11, A, wiped) == 10
    assert not may_lead(wiped, {"a": "1", "b": "1"})
    rules.kept_up(wiped)
    assert rules.next_set() == {A, wiped}


def test_nothing_commits_in_a_new_partition_until_etcd_has_a_large_enough_set():
    rules = leading()
    assert (rules.committed, rules.next_set()) == (0, None)
    rules.stored(B, 10)
    rules.kept_up(B)
    assert (rules.committed, rules.next_set()) == (0, {A, B})
