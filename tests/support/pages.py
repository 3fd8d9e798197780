"""Read and drive a page in a browser."""

from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait


def texts(browser, selector):
    """What is folded away has no text."""
    return [element.text for element in browser.find_elements("css selector", selector)]


def press(browser, *keys):
    """With the keyboard alone, until another page has loaded."""
    _leave(browser, webdriver.ActionChains(browser).send_keys(*keys).perform)


def follow(browser, selector):
    _leave(browser, browser.find_element("css selector", selector).click)


def is_in_view(browser, selector):
    return browser.execute_script(
        "const box = document.querySelector(arguments[0]).getBoundingClientRect();"
        "return box.height > 0 && box.top >= 0 && box.left >= 0"
        " && box.bottom <= innerHeight && box.right <= innerWidth",
        selector,
    )


def overflows(browser):
    return browser.execute_script("return document.documentElement.scrollWidth > innerWidth")


def _leave(browser, action):
    before = browser.current_url
    action()
    WebDriverWait(browser, 20).until(lambda b: b.current_url != before and texts(b, "footer"))
    assert (texts(browser, "#planted, script"), "planted" in browser.title) == ([], False)
