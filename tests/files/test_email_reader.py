from email.message import EmailMessage

from tests.files.file_builders import build_pdf, build_workbook
from turnscope.files.readers import read_text


def build_message(subject, body, **attachments):
    message = EmailMessage()
    message["From"], message["Subject"] = "Zoë <zoe@example.com>", subject
    message.set_content(body, charset="iso-8859-1")
    for extension, data in attachments.items():
        message.add_attachment(data, "application", "octet-stream", filename=f"file.{extension}")
    return message


def test_html_alternative_is_read_in_place_of_the_plain_one():
    message = build_message("Menü", "Open this in a browser")
    message.add_alternative("<p hidden>Preview<p>Now <s>9</s> 7", subtype="html")
    message.get_payload()[1].add_related(b"logo", "image", "png", cid="<logo>", disposition="inline")
    document = read_text("a.eml", message.as_bytes())
    assert (document.text, document.warning) == ("From: Zoë <zoe@example.com>\nSubject: Menü\n\nNow ~~9~~ 7", None)


def test_attachments_and_forwarded_messages_follow_the_body():
    pdf, workbook = build_pdf("BT /F 9 Tf 9 9 Td (Due 42) Tj ET"), build_workbook(Stock=[["a", "b"], ["x", 2]])
    message = build_message("Outer", "Voilà", pdf=pdf, xlsx=workbook)
    message.add_attachment(build_message("Inner", "Hi", csv=b"c,d\n1,2"))
    assert read_text("a.eml", message.as_bytes()).text.split("\n\n")[1:] == [
        *("Voilà", "Attachment: file.pdf", "Due 42", "Attachment: file.xlsx", "Stock\na\tb\nx\t2"),
        *("Attached message:", "From: Zoë <zoe@example.com>\nSubject: Inner", "Hi", "Attachment: file.csv", "c,d\n1,2"),
    ]


def test_unreadable_attachment_is_a_warning():
    document = read_text("a.eml", build_message("Hi", "Body", pdf=b"broken", txt=b"Fine").as_bytes())
    assert document.text.endswith("Fine")
    assert document.warning.startswith("a.eml: An attachment was not read. file.pdf: It is damaged")
