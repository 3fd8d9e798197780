from hopdiff.ab_runs.scripted_replies import ScriptedReply
from support.bodies import ask
from support.counted import prose
from support.pages import follow, texts
from support.quoting import fenced, loop


async def test_blame_shows_the_loss_that_may_explain_a_misquote(proxy, upstream, viewer, browser):
    quote, running = "if (order.skip) return;", await proxy()
    upstream.reply = ScriptedReply(fenced(quote), input_tokens=2_048)
    await running.post(ask(fenced(loop("order")) + "\n" + prose(9_000)))
    await running.stop()

    browser.get(viewer())
    browser.find_element("name", "quote").send_keys(quote)
    follow(browser, "header [formaction]")
    assert texts(browser, "h1") == ["Cause: upstream, perhaps through lost context"]
    assert "the model wrote it" not in texts(browser, ".lead")[0]
    assert texts(browser, ".alert .command")[0].startswith("hopdiff probe --exchange")
