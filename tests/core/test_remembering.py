import weakref

from linreg_fast._core.remembering import remembered


class Box:
    def __init__(self, content):
        self.content = content


@remembered
def wrapped(box):
    return Box(box.content)


def test_a_result_is_made_once_and_kept_outside_its_owner():
    owner = Box(1)
    assert wrapped(owner) is wrapped(owner)
    assert vars(owner) == {"content": 1}


def test_a_result_ends_with_its_owner():
    owner = Box(1)
    result = weakref.ref(wrapped(owner))
    assert result()
    del owner
    assert result() is None


def test_an_owner_at_the_address_of_an_earlier_one_has_its_own_result():
    assert [wrapped(Box(k)).content for k in range(100)] == list(range(100))
