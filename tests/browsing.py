"""A phone, and a finger."""

PHONE = {"viewport": {"width": 390, "height": 760}, "has_touch": True, "is_mobile": True}


def swipe_up(page, plot):
    """Drag a finger up a figure. Returns how far the page scrolled; the figure must stay as it is."""
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    plot.locator(".main-svg").first.wait_for()
    state = "plot => [scrollY, plot._fullLayout.xaxis.range, plot._fullLayout.yaxis.range]"
    (top, *ranges), box = plot.evaluate(state), plot.bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + 200
    session = page.context.new_cdp_session(page)
    for step in range(10):
        point = {"x": x + 4 * step, "y": y - 18 * step}
        session.send(
            "Input.dispatchTouchEvent",
            {"type": "touchMove" if step else "touchStart", "touchPoints": [point]},
        )
        page.evaluate("new Promise(requestAnimationFrame)")
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    scrolled, *after = plot.evaluate(state)
    assert after == ranges
    return scrolled - top
