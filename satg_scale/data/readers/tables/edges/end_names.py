"""What the names of an edge table's columns say: which are its ends, and of what kinds of node."""

import re
from collections.abc import Sequence

from satg_scale.data.readers.tables.names import node_type, places
from satg_scale.data.wording import folded

PLAIN_ENDS = [
    *(("source", "target"), ("source_id", "target_id"), ("src", "dst"), ("src_id", "dst_id")),
    *(("from", "to"), ("from_id", "to_id")),
]
TRIPLE_ENDS = [("head", "tail"), ("head_id", "tail_id"), ("subject", "object")]

# Each has the word for an edge's source, and then for its target.
_ROLES = [
    *(("source", "target"), ("source", "destination"), ("src", "dst"), ("src", "dest")),
    *(("from", "to"), ("head", "tail"), ("origin", "destination"), ("orig", "dest")),
    *(("payer", "payee"), ("sender", "receiver"), ("sender", "recipient"), ("caller", "callee")),
    *(("citing", "cited"), ("follower", "followee"), ("rater", "ratee"), ("trustor", "trustee")),
]
_UNORDERED_ROLES = [("u", "v"), ("i", "j"), ("parent", "child"), ("buyer", "seller")]
_COUNTERS = [("0", "1"), ("1", "2"), ("a", "b"), ("x", "y"), ("left", "right")]
# These say which end a column is, and not what its ids are the ids of.
_ROLE_WORDS = {
    *(word for pair in (*_ROLES, *_UNORDERED_ROLES, *_COUNTERS) for word in pair),
    *("start", "end", "in", "out", "first", "second", "followed", "following", "friend"),
    *("neighbor", "neighbour", "creditor", "debtor", "beneficiary", "manager", "winner", "loser"),
    *("lender", "borrower", "referrer", "inviter", "invitee", "mentor", "partner", "contact"),
}
_ID_WORDS = {"id", "ids", "key", "no", "number", "name", "idx", "index", "code"}
_PEOPLE = {
    *("user", "customer", "client", "member", "visitor", "shopper", "listener", "viewer"),
    *("reader", "reviewer", "author", "actor", "student", "patient"),
}
_THINGS = {
    *("item", "product", "stock", "sku", "asin", "movie", "film", "video", "song", "track"),
    *("album", "book", "isbn", "article", "paper", "post", "game", "course", "recipe", "venue"),
}
# A name that ends in one of these describes an edge.
_ATTRIBUTES = {
    *("weight", "w", "rating", "score", "value", "sign", "label", "amount", "amt", "price"),
    *("count", "quantity", "qty", "distance", "duration", "features", "type", "kind", "relation"),
    *("time", "timestamp", "ts", "date", "datetime", "year"),
}


def are_placeholders(names: Sequence[str]) -> bool:
    """Return whether the names only count the columns, as 'column 1' and R's V1 do."""
    return all(re.fullmatch(r"(column|col|_c|v|x)?[ _]?\d+", folded(name)) for name in names)


def are_plain(names: Sequence[str]) -> bool:
    """Return whether two names say only that the first is the source and the second the target."""
    found = places(names)
    return any((found.get(source), found.get(target)) == (0, 1) for source, target in PLAIN_ENDS)


def names_an_attribute(name: str) -> bool:
    is_saved_index = folded(name).startswith("unnamed: ")  # pandas calls it so when it reads it.
    return is_saved_index or not _ATTRIBUTES.isdisjoint(_words(name)[-1:])


def are_counterparts(one: str, other: str) -> bool:
    """Return whether two names are a pair, as payer and payee are, or node_1 and node_2."""
    pairs = [*_ROLES, *_UNORDERED_ROLES, *(_COUNTERS if len(_words(one)) > 1 else ())]
    return _difference(one, other) in pairs or _difference(other, one) in pairs


def are_reversed(first: str, second: str, types: Sequence[str | None]) -> bool:
    """Return whether the names say that the second column is the source."""
    if types[0] != types[1] and not are_placeholders([first, second]):
        for fits in (is_of_kind, _is_like):
            if fits(first, types[0]) or fits(second, types[1]):
                return False
            if fits(first, types[1]) or fits(second, types[0]):
                return True
        return False
    return _difference(second, first) in _ROLES or _are_person_and_thing(second, first)


def is_of_kind(name: str, kind: str | None) -> bool:
    """Return whether a column such as userId holds the ids of a kind such as users."""
    noun = _noun(name).removesuffix("s")
    return bool(noun) and noun == _noun(kind or "").removesuffix("s")


def are_two_kinds(source: str, target: str) -> bool:
    """Return whether the names leave no doubt that the ends are different kinds of node."""
    spaces = {node_type(source), node_type(target)} - {None}
    return len(spaces) > 1 or _are_person_and_thing(source, target)


def may_be_two_kinds(source: str, target: str) -> bool:
    """Return whether the names, such as patient and doctor, are those of different things."""
    shared_words = (set(_words(source)) - _ID_WORDS) & set(_words(target))
    if are_placeholders([source, target]) or shared_words:
        return False
    one, other = (_noun(name, _ROLE_WORDS) for name in (source, target))
    return len(one) > 2 and len(other) > 2 and one[:3] not in other and other[:3] not in one


def suggest_one_kind(source: str, target: str) -> bool:
    """Return whether the names are the two roles of one kind of node, as user and friend are."""
    if are_placeholders([source, target]) or are_plain([source, target]):
        return False
    roles = {word for word in _words(target) if len(word) > 1} & _ROLE_WORDS
    return bool(roles) or are_counterparts(source, target)


def type_names(source: str, target: str) -> tuple[str, str]:
    """Name two types of node after their columns, or else as KONECT does."""
    one, other = (
        node_type(name) or re.sub(r"(?<=\w)([_ -](?i:id)|Id|ID)$", "", name.strip())
        for name in (source, target)
    )
    are_valid = all(re.fullmatch(r"\w[\w -]{0,63}", name) for name in (one, other))
    if are_valid and one != other and not are_placeholders([source, target]):
        return one, other
    return "left", "right"


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _noun(name: str, ignored: set[str] | None = None) -> str:
    """Return what a column holds the ids of, such as user for userId or USERID."""
    skipped = _ID_WORDS | (ignored or set())
    words = (word for word in _words(name) if word not in skipped and not word.isdigit())
    return "".join(words).removesuffix("id")


def _difference(one: str, other: str) -> tuple[str, str] | None:
    """Return the words in which two names differ, if they differ in just one."""
    if len(_words(one)) != len(_words(other)):
        return None
    different = [(a, b) for a, b in zip(_words(one), _words(other), strict=True) if a != b]
    return different[0] if len(different) == 1 else None


def _is_like(name: str, kind: str | None) -> bool:
    """Return whether both are people or both are things, as sku and items are."""
    nouns = {_noun(each).removesuffix("s") for each in (name, kind or "")}
    return nouns <= _PEOPLE or nouns <= _THINGS


def _are_person_and_thing(person: str, thing: str) -> bool:
    return _noun(person) in _PEOPLE and _noun(thing) in _THINGS
