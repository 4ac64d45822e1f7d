from mklseg.rows.groups import copies_group, linked_groups
from mklseg.rows.seen import Contents, Seen, joint_hashes


def test_marks_of_rows_from_several_files():
    seen = Seen.of(Contents(["a", "b"], [["a1", "b1"], ["a2", "b2"]]), ["P", copies_group("x")])
    new = Contents(["a", "c", "d", "e", "f"], [["a1", "b1", "a1", "e1", "f1"], ["a2", "b2", "b2", "e2", "f2"]])
    groups = ["P", "", "", "P", copies_group("x")]
    assert seen.marks(new, groups) == ["yes", "copy", "no", "group", "copy"]
    assert seen.marks(Contents(new.ids, [joint_hashes(new.hashes)]), groups) == seen.marks(new, groups)


def test_copies_link_groups_and_take_the_users_names():
    assert linked_groups(["q", "p", "", "", "r", ""], ["x", "x", "y", "y", "", ""]) == ["p", "p", "y", "y", "r", ""]
