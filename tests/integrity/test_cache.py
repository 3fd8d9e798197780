from hopdiff.integrity.cache import Cache


def test_it_is_bounded_and_keeps_what_is_used():
    cache = Cache(10)
    for number in range(100):
        assert cache.add(number, str(number))
        assert cache.get(0) == "0"
    assert sum(value is not None for value in cache.get_all(range(99, -1, -1))) <= 10


def test_a_known_key_keeps_its_value_in_either_generation():
    cache = Cache(4)
    cache.add("a", 1)
    assert (cache.add("a", 2), cache.get("a")) == (False, 1)
    cache.add("b", 1)
    cache.add("c", 1)
    assert (cache.add("a", 3), cache.get("a")) == (False, 1)


def test_weight_counts_and_what_outweighs_the_cache_is_not_kept():
    cache = Cache(10)
    cache.add("huge", 1, weight=11)
    assert cache.get("huge") is None
    for key in "abc":
        cache.add(key, key, weight=5)
    assert cache.get_all("cba") == ["c", "b", None]
