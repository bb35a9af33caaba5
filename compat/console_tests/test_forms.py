"""Forms, and how the pages look on a narrow screen."""

import pytest
from playwright.sync_api import expect
from support.browser import fill, press, sees

# The contrast of WCAG 2, between a tag's text and its tint over the page or a card.
LEAST_CONTRAST = """() => {
  const pen = new OffscreenCanvas(1, 1).getContext("2d");
  const light = (...layers) => {
    for (pen.fillStyle of layers) pen.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data]
      .map((c) => ((c / 255 + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const kinds = ["", "good", "warn", "bad"];
  return Math.min(...kinds.flatMap((kind) => ["body", "header"].map((under) => {
    const parent = document.querySelector(under);
    const tag = parent.appendChild(document.createElement("span"));
    tag.className = `tag ${kind}`;
    const { color, backgroundColor } = getComputedStyle(tag);
    const ratio = light(color) / light(getComputedStyle(parent).backgroundColor, backgroundColor);
    return Math.max(ratio, 1 / ratio);
  })));
}"""


def test_a_double_click_acts_once_and_success_is_confirmed(page, console):
    posts = []
    page.on("request", lambda request: request.method == "POST" and posts.append(request.url))
    for path, opener, button, fields, notice in [
        ("/", "New topic", "Create", {"name": "orders"}, "Created the topic orders."),
        (
            "/topics/orders/records",
            "Send a record",
            "Send",
            {"value": "a"},
            "Sent the record to orders.",
        ),
        (
            "/topics/orders",
            "Delete topic",
            "Delete for good",
            {"confirm": "orders"},
            "Deleted the topic orders.",
        ),
    ]:
        page.goto(path)
        fill(page, opener, **fields).get_by_role("button", name=button).dblclick()
        expect(page.locator("#notice")).to_have_text(notice)
    assert len(posts) == 3


def test_an_enter_key_that_is_held_does_not_agree_to_a_preview(page, console):
    console.produce("orders", "a")
    page.goto("/topics/orders")
    form = fill(page, "Empty topic")
    form.get_by_role("button", name="Preview").focus()
    page.keyboard.down("Enter")
    button = form.get_by_role("button", name="Delete the records")
    button.focus()
    page.keyboard.down("Enter")  # While it is down, this is a repeat.
    assert not button.is_disabled(timeout=1000)
    assert "orders 1 1 1" in console.get("/").text


def test_an_error_shows_in_the_form_which_keeps_its_input(page):
    form = fill(page, "New topic", name="orders", configs="retention.ms=soon")
    press(form, "Create")
    expect(form.get_by_role("alert")).to_contain_text("retention.ms")
    sees(page, "New topic", "form-error")
    expect(form.locator("[name=name]")).to_have_value("orders")
    press(form, "Cancel")
    expect(form).to_have_count(0)
    page.goto("/?page=abc")
    sees(page, "“page” must be a whole number")


def test_a_phone_shows_keys_values_and_whole_names(page, console):
    name = "customer-orders-europe"
    console.produce(name, ['{"total": 12.5, "items": ["tea", "jam"]}', b"\xff" * 40], key="order-1")
    page.set_viewport_size({"width": 390, "height": 800})
    page.reload()
    sees(page, name, "phone-overview")
    assert page.get_by_role("link", name=name).bounding_box()["height"] < 30  # One line.
    page.goto(f"/topics/{name}/records")
    page.locator("summary").first.click()
    sees(page, "order-1", "phone-records")
    for part in page.locator("summary :is(.key, .value)").all():
        box = part.bounding_box()
        assert box["width"] > 200 and box["x"] + box["width"] <= 390
    console.submit("/group/reset?id=billing", topic=name, confirmed="0-0")
    of_topic = f"/topics/{name}", f"/topics/{name}/records", f"/settings?topic={name}"
    for path in ("/", "/brokers", "/clients", "/group?id=billing", *of_topic):
        page.goto(path)
        assert page.evaluate("document.documentElement.scrollWidth") == 390, path
        hidden = "cards => cards.filter((it) => it.scrollWidth > it.clientWidth).length"
        assert page.locator(".card").evaluate_all(hidden) == 0, path


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_tags_are_legible(page, scheme):
    page.emulate_media(color_scheme=scheme)
    assert page.evaluate(LEAST_CONTRAST) >= 4.5
