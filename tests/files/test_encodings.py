from unittest import mock

import chardet
import pytest

from turnscope.extraction.documents import read_documents
from turnscope.extraction.uploads import Upload
from turnscope.files.read_options import ReadOptions

# A sentence, or the rows of a small table separated by "|".
ENCODING_SAMPLES = [
    ("cp1250", "Dzień dobry, chciałbym zarezerwować stolik dla dwóch osób na środę. Będę wdzięczną klientką."),
    ("cp1250", "Łukasz Wójcik,Kraków|Małgorzata Zając,Łódź|Paweł Dąbrowski,Gdańsk"),
    ("cp1250", "Dobrý den, chtěl bych si rezervovat stůl pro čtyři osoby na příští středu."),
    ("cp1250", "Jiří Dvořák,Plzeň|Věra Černá,Brno|Tomáš Němec,České Budějovice"),
    ("cp1250", "Jó napot, szeretnék asztalt foglalni két főre péntek estére, lehetőleg az ablak mellé."),
    ("cp1250", "Kovács Ernő,Győr|Szűcs Éva,Pécs|Tóth Gergő,Szeged"),
    ("cp1251", "Здравствуйте, я хотел бы заказать столик на двоих на вечер пятницы."),
    ("cp1251", "Иван Петров,Москва|Анна Смирнова,Казань|Олег Иванов,Пермь"),
    ("cp1251", "Доброго дня, я хотів би замовити столик на двох на вечір п’ятниці."),
    ("cp1251", "Олена Шевченко,Київ|Ігор Бойко,Львів|Юлія Коваль,Одеса"),
    ("cp1253", "Καλησπέρα, θα ήθελα να κλείσω ένα τραπέζι για δύο άτομα την Παρασκευή."),
    ("cp1253", "Γιώργος Παππάς,Αθήνα|Μαρία Νικολάου,Πάτρα|Ελένη Δήμου,Βόλος"),
    ("cp1254", "Merhaba, cuma akşamı için iki kişilik bir masa ayırtmak istiyorum, teşekkürler."),
    ("cp1252", "Bonjour, je voudrais réserver une table pour deux près de la fenêtre, à côté du bar."),
    ("cp1252", "Hélène Lefèvre,Orléans|François Noël,Besançon|Zoé Carré,Nîmes"),
    ("cp1252", "Guten Tag, ich möchte für Freitag einen großen Tisch für fünf Gäste reservieren."),
    ("cp1252", "Jürgen Müller,Köln|Käthe Weiß,Düsseldorf|Jörg Schäfer,München"),
    ("cp1252", "Hola, ¿podría reservar una mesa para mañana? Seríamos cuatro, quizá cinco."),
    ("cp1252", "Olá, não consigo fazer a reserva para amanhã. Você pode verificar a situação?"),
    ("cp1252", "João Gonçalves,São Paulo|Inês Simões,Évora|Luís Araújo,Belém"),
    ("cp1252", "Hej, jeg vil gerne bestille et bord på fredag til søster og mig, helst nær døren."),
    ("cp1252", "Søren Kjær,Århus|Bjørn Sæther,Tromsø|Åsa Sjöberg,Malmö"),
    ("cp1252", "The bill came to £82.50, and we left a tip of £8."),
    ("cp1252", "The room costs €120 a night, or €700 for the week."),
    ("cp1252", "Tea,3.50 €|Scone,4 €|Jam,1.20 €"),
    ("cp1252", "Bolt,5 µm|Nut,±2 mm|Pin,3×4"),
    ("cp1252", "She said “it’s fine” – but we weren’t sure…"),
    ("cp1252", "Ann O’Neil,Cork|Bo D’Arcy,Leeds|Cy Hall,“Bath”"),
    ("gbk", "你好，我想订一张周五晚上两个人的桌子，最好靠窗。"),
    ("gbk", "张三,北京|李四,上海|王芳,广州"),
    ("big5", "您好，我想訂一張星期五晚上兩個人的桌子，最好靠窗。"),
    ("big5", "陳怡君,台北|林志豪,高雄|黃淑芬,台中"),
    ("cp932", "こんにちは、金曜日の夜に二名で予約をお願いします。"),
    ("cp932", "山田太郎,東京|佐藤花子,大阪|鈴木一郎,京都"),
    ("cp949", "안녕하세요, 금요일 저녁에 두 명 예약하고 싶습니다."),
    ("cp949", "김민수,서울|이서연,부산|박지훈,대구"),
    ("cp1255", "שלום, אני רוצה להזמין שולחן לשניים ליום שישי בערב."),
    ("cp1255", "דוד כהן,חיפה|שרה לוי,ירושלים"),
    ("cp1256", "مرحبا، أريد حجز طاولة لشخصين مساء يوم الجمعة."),
    ("cp1256", "أحمد علي,القاهرة|ليلى حسن,عمان"),
    ("cp1257", "Laba diena, norėčiau užsisakyti staliuką dviem žmonėms penktadienio vakarą."),
    ("cp1257", "Jānis Bērziņš,Rīga|Līga Kalniņa,Liepāja"),
    ("cp874", "สวัสดีครับ ผมต้องการจองโต๊ะสำหรับสองคนในคืนวันศุกร์"),
    ("cp874", "สมชาย,กรุงเทพ|มาลี,เชียงใหม่"),
]
ENGLISH_TEMPLATE = "Please book a table for two on Friday.\nThe parcel went to {} last week and has not arrived."


def read_encoded_document(text, encoding):
    (document,) = read_documents([("a.txt", text.encode(encoding))])
    return document


@pytest.mark.parametrize(("encoding", "text"), ENCODING_SAMPLES, ids=[encoding for encoding, _ in ENCODING_SAMPLES])
def test_windows_code_page_is_detected(encoding, text):
    text = "name,city\n" + text.replace("|", "\n") if "|" in text else text
    assert read_encoded_document(text, encoding).text == text


@pytest.mark.parametrize("word", ["Zürich", "São Paulo", "the £5 shop", "the café", "Ann’s"])
def test_english_with_one_cp1252_word_is_decoded(word):
    assert read_encoded_document(ENGLISH_TEMPLATE.format(word), "cp1252").text == ENGLISH_TEMPLATE.format(word)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("word", ["北京", "£", "1+AGE-2 ~{x~}", "\x1b[1mLeeds"])
def test_unicode_is_decoded_without_notes(encoding, word):
    document = read_encoded_document(ENGLISH_TEMPLATE.format(word), encoding)
    assert (document.text, document.notes) == (ENGLISH_TEMPLATE.format(word.removeprefix("\x1b[1m")), ())


@pytest.mark.parametrize("text", ["7", "1,2\n3,4", "5 £", "1,2\n" * 99 + "\x1a", "1\x0c2\x0b3\x7f"], ids=len)
def test_utf_8_without_letters_is_decoded(text):
    assert not read_encoded_document(text, "utf-8").error and not read_encoded_document(text, "utf-8").notes


@pytest.mark.parametrize(
    "text",
    [
        *("5 £", "id,amount" + "\n1,£7.50" * 30, "Café,£5 Thé,£3", "item,price\nTea,£12.50\nJam,£3.00"),
        *("Name,Price (£)\nTea,4", "Sales £m\n4", "Inn,£££\nPub,£", "a,b\nx,¥4", "Ann’s,£4\nBo’s,£5"),
        "Keep it at 4 °C, in a 2 m² room. © Acme®",
    ],
    ids=len,
)
def test_symbol_is_decoded_correctly_or_refused_with_its_encoding(text):
    document = read_encoded_document(text, "cp1252")
    assert document.text == text or (not document.text and "(cp1252)" in document.error)


def test_encoding_option_overrides_detection():
    (document,) = read_documents([("a.txt", "5 Ł".encode("cp1250"), ReadOptions(encoding="cp1250"))])
    assert (document.text, document.notes) == ("5 Ł", ())


@pytest.mark.parametrize(
    ("encoding", "word"),
    [
        *(("cp1252", word) for word in ("Ibáñez", "Muñoz", "naïve", "Zoë", "déjà vu", "café £5")),
        *(("cp1250", word) for word in ("Łódź", "Wrocław", "piątek")),
        *[("cp1251", "Москва"), ("cp1253", "Αθήνα"), ("cp1254", "Muğla"), ("gbk", "北京")],
    ],
)
@pytest.mark.parametrize("template", [ENGLISH_TEMPLATE, "id,text\n1,{} paid"], ids=["prose", "table"])
def test_one_foreign_word_is_decoded_correctly_or_refused(encoding, word, template):
    document = read_encoded_document(text := template.format(word), encoding)
    assert document.text == text or (not document.text and "--encoding" in document.error)


@pytest.mark.parametrize("separator", ["\n", " "])
@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *[("cp1250", "Věra Černá"), ("cp1251", "Нижний Новгород"), ("cp1253", "Νέα Σμύρνη"), ("cp1254", "Eskişehir")],
        *[("cp1255", "תל אביב"), ("cp1256", "القاهرة"), ("cp874", "เชียงใหม่"), ("cp949", "서울특별시"), ("gbk", "北京")],
    ],
    ids=lambda value: value if value.isascii() else "",
)
def test_long_english_text_does_not_outweigh_foreign_words(encoding, words, separator):
    english_lines = ENGLISH_TEMPLATE.format("Leeds").splitlines() * 20
    text = separator.join([*english_lines, f"Send it to {words} instead.", *english_lines])
    document = read_encoded_document(text, encoding)
    assert document.text == text or (not document.text and "--encoding" in document.error)


def test_charset_that_is_declared_far_from_any_other_character_is_used():
    padding = "<!-- " + "padding " * 20 + "-->"
    data = f'{padding}<meta charset="iso-8859-15">{padding}<p>5 €'.encode("iso-8859-15")
    assert read_documents([("a.html", data)])[0].text == "5 €"


@pytest.mark.parametrize("text", ["item,price\nTea,£12.50", "name,city\nJürgen Müller,Köln\nKäthe Weiß,Düsseldorf"])
def test_encoding_of_an_upload_is_detected_once(monkeypatch, text):
    upload = Upload("a.csv", text.encode("cp1252"))
    expected_documents = read_documents([(upload.name, upload.data)])
    monkeypatch.setattr(chardet, "detect_all", detect_all := mock.Mock(wraps=chardet.detect_all))
    assert (upload.option_error, read_documents([upload])) == (expected_documents[0].error, expected_documents)
    assert detect_all.call_count == 1


def test_ambiguous_encoding_error_quotes_each_decoding():
    upload = Upload("a.txt", "item,price\nTea,£12.50".encode("cp1252"))
    (document,) = read_documents([(upload.name, upload.data)])
    assert '"Tea,£12.50" (cp1252)' in document.error and '"Tea,Ł12.50" (cp1250)' in document.error
    assert upload.option_error == document.error


@pytest.mark.parametrize(
    ("charset", "word"),
    [
        ("iso-8859-1", "Muñoz"),
        ("iso-8859-2", "Śląsk"),
        ("iso-8859-15", "5 €"),
        ("euc-jp", "東京"),
        ("iso-2022-jp", "東京"),
    ],
)
def test_declared_html_charset_is_used(charset, word):
    (document,) = read_documents([("a.html", f'<meta charset="{charset}"><p>To {word}'.encode(charset))])
    assert document.text == f"To {word}"


@pytest.mark.parametrize("header", ["", "Content-Disposition: attachment; filename=a.html\n"])
def test_declared_html_charset_is_used_in_an_email(header):
    text = f'Subject: Map\nContent-Type: text/html\n{header}\n<meta charset="iso-8859-2"><p>Śląsk'
    assert read_documents([("a.eml", text.encode("iso-8859-2"))])[0].text.endswith("Śląsk")


def test_encoding_option_applies_to_an_email_part_without_a_valid_charset():
    data = "Subject: Prices\n\nTea,£12.50".encode("cp1252")
    assert "--encoding" in Upload("a.eml", data).option_error == read_documents([("a.eml", data)])[0].error
    assert "£12.50" in read_documents([("a.eml", data, ReadOptions(encoding="cp1252"))])[0].text
