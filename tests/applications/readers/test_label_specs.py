import tracemalloc

import pandas as pd
import pytest

from textonlib.applications.readers.label_specs import resolve_spec
from textonlib.rendering.tables import to_csv

NAMES = ["a/one.png", "a/twö.png", "b/x 3.v1.png"]
LABELS = ["oak", "bétula, white", "007"]
FRAME = pd.DataFrame({"file": NAMES, "label": LABELS, "group": ["s1", "s1", "s2"]})
CSV_TEXT = FRAME.to_csv(index=False)
CSV_VARIANTS = {
    "clean": CSV_TEXT,
    "semicolons": FRAME.to_csv(index=False, sep=";"),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "quoted": FRAME.to_csv(index=False, sep=";", quoting=1),
    "an index": FRAME.to_csv(),
    "reordered": FRAME.iloc[::-1, ::-1].to_csv(index=False),
    "titles": "Labels\nSpring; by me,,\n\n" + CSV_TEXT,
    "a title over the labels": ",Label,\n" + CSV_TEXT,
    "empty rows": CSV_TEXT.replace("\n", "\n,,\n\n") + "Total,3,\n",
    "windows": CSV_TEXT.replace("/", "\\").replace("\n", "\r\n"),
    "old mac": CSV_TEXT.replace("\n", "\r"),
    "capitals": FRAME.assign(file=FRAME.file.str.upper()).rename(columns=str.upper).to_csv(),
    "padded": CSV_TEXT.replace("png,", "png , ").replace(",label,", ", Class ,"),
    "invisible characters": CSV_TEXT.replace("oak", "\u200boak\0").replace("007", "007.0"),
    "bare names": CSV_TEXT.replace("a/", "").replace("b/", ""),
    "no extensions": CSV_TEXT.replace(".png", ""),
    "absolute paths": CSV_TEXT.replace("\na/", "\nC:\\set\\a\\").replace("\nb/", "\n/set/b/"),
    "decomposed": CSV_TEXT.replace("ö", "o\u0308"),
    "absent and repeated files": CSV_TEXT.replace("\n", "\nc/0.png,ash,s9\n", 1) + CSV_TEXT,
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_the_same_values(tmp_path, variant):
    path = tmp_path / "table.csv"
    path.write_bytes(CSV_VARIANTS[variant].encode())
    assert resolve_spec(path, NAMES, "label") == LABELS
    assert resolve_spec(str(path), NAMES, "group") == ["s1", "s1", "s2"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_encoding_is_detected(tmp_path, encoding):
    path = tmp_path / "table.txt"
    path.write_text(CSV_TEXT, encoding)
    assert resolve_spec(path, NAMES, "label") == LABELS


def test_workbook_sheet_and_columns_are_found(tmp_path):
    path = tmp_path / "table.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as workbook:
        pd.DataFrame({"notes": ["none"]}).to_excel(workbook, sheet_name="about")
        FRAME.assign(group=[1, 1.0, 2.5]).to_excel(
            workbook, sheet_name="data", startrow=3, startcol=2
        )
    assert resolve_spec(path, NAMES, "label") == LABELS
    assert resolve_spec(path, NAMES, "group") == ["1", "1", "2.5"]
    assert resolve_spec(f"{path}:Label", NAMES, "group") == LABELS


@pytest.mark.parametrize(
    "text", ["1.png 5\n2.png 6\n", "id,kind\n1,5\n2,6", "n,image,label\n2,1,5\n1,2,6"]
)
def test_columns_without_standard_headings_are_found(tmp_path, text):
    path = tmp_path / "table.txt"
    path.write_text(text)
    assert resolve_spec(path, ["1.png", "2.png"], "label") == ["5", "6"]


def test_pandas_objects_and_mappings_give_labels():
    by_file = FRAME.set_index("file")
    mapping = dict(zip(NAMES, LABELS, strict=True))
    for spec in FRAME[::-1], by_file, by_file.label[::-1], mapping, mapping.get, FRAME.label:
        assert resolve_spec(spec, NAMES, "label") == LABELS


def test_missing_value_in_a_sequence_is_rejected():
    with pytest.raises(ValueError, match=r"one\.png is missing"):
        resolve_spec([float("nan"), 1, 2], NAMES, "label")


def test_sequence_of_the_wrong_length_is_rejected():
    with pytest.raises(ValueError, match=r"groups must have 3 values.*got 2"):
        resolve_spec([1, 2], NAMES, "group")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CSV_TEXT.replace("one", "uno"), r"no row for a/one\.png \(1 of 3"),
        (CSV_TEXT + "a/one.png,ash,s1", "'oak' in row 2 and 'ash' in row 5"),
        (CSV_TEXT.replace("oak", ""), "row 2 is empty"),
        (CSV_TEXT.replace("oak", "#N/A"), "row 2 holds #N/A"),
        (CSV_TEXT.replace("007", "Oak"), "letter case"),
        (CSV_TEXT.replace('"', ""), "row 3 .* more cells"),
        (CSV_TEXT.replace('white"', "white"), "quotation marks"),
        (CSV_TEXT.replace("label", "wood"), "it has file, wood, group"),
        (CSV_TEXT.replace("group", "label"), "2 columns that could hold the label"),
        (FRAME[["file", "group"]].to_csv(index=False), "no column called label"),
        ("PK\3\4 and no more", "cannot read the table"),
    ],
)
def test_invalid_table_is_rejected(tmp_path, text, message):
    path = tmp_path / "table.csv"
    path.write_text(text, "utf-8")
    with pytest.raises(ValueError, match=message):
        resolve_spec(path, NAMES, "label")


@pytest.fixture
def read_labels(tmp_path):
    """Return a function that joins the text of a table to images in `tmp_path / source`."""

    def resolve_table(text, names=("1.png", "2.png"), source="photos", role="label"):
        (tmp_path / "table.csv").write_text(text, "utf-8")
        paths = [str(tmp_path / source / name) for name in names]
        return resolve_spec(tmp_path / "table.csv", names, role, paths)

    return resolve_table


@pytest.mark.parametrize("role", ["label", "group"])
def test_bare_name_in_two_directories_is_rejected(role):
    with pytest.raises(ValueError, match=r"matches both a/1\.png and b/1\.png"):
        resolve_spec({"1.png": "s", "2.png": "t"}, ["a/1.png", "b/1.png", "b/2.png"], role)


def test_groups_that_differ_in_letter_case_are_merged():
    assert resolve_spec({"1.png": "S", "2.png": "s"}, ["1.png", "2.png"], "group") == ["S", "S"]


@pytest.mark.parametrize(
    "text",
    [
        "id,upload,label\n1,ab-2.png,oak\n2,cd-1.png,ash",
        "id,image,label\n1,ab,oak\n2,cd,ash",
        "image_id,file_name,label\n1,2.jpg,oak\n2,1.jpg,ash",
        "width,code,label\n1,ab,oak\n2,cd,ash",
        ",label\n1,oak\n2,ash",
        "row,label\n1,oak\n2,ash",
        "ab.png 1\ncd.png 2",
    ],
)
def test_number_in_another_column_is_not_a_file_name(read_labels, text):
    with pytest.raises(ValueError, match="may be row IDs"):
        read_labels(text)


def test_row_id_does_not_replace_a_missing_row(read_labels):
    with pytest.raises(ValueError, match=r"no row for 1\.png"):
        read_labels("id,upload,label\n1,2.png,oak\n2,9.png,ash")


def test_two_number_columns_are_ambiguous(read_labels):
    with pytest.raises(ValueError, match="could both name"):
        read_labels("id,frame,label\n1,2,oak\n2,1,ash")


def test_numeric_labels_do_not_compete_with_numeric_names(read_labels):
    names = ["1.png", "2.png", "3.png", "4.png"]
    assert read_labels("id,label\n1,2\n2,1\n3,1\n4,3", names) == ["2", "1", "1", "3"]


@pytest.mark.parametrize("cell", ["-1200.00", "-1\xa0200", "\u22121200"])
def test_spellings_of_an_integer_are_one_label(read_labels, cell):
    assert read_labels(f"1.png;{cell}\n2.png;-1200") == ["-1200", "-1200"]


@pytest.mark.parametrize("cell", ["oak.", "\uff4fak"])
def test_two_spellings_of_a_label_are_rejected(read_labels, cell):
    with pytest.raises(ValueError, match="spell each class in one way"):
        read_labels(f"1.png,oak\n2.png,{cell}")


def test_file_heading_declares_a_number_column(read_labels):
    assert read_labels("id,file,mask,label\n1,2,b.png,oak\n2,1,a.png,ash") == ["ash", "oak"]


def test_no_match_shows_a_cell_and_a_file_name(read_labels):
    with pytest.raises(ValueError, match=r"such as 'x\.jpg'.*such as '1\.png'"):
        read_labels("label,photo\noak,x.jpg\nash,y.jpg")


@pytest.mark.parametrize("prefix", ["", "../", "/old/", "D:\\old\\", "https://example.org/"])
@pytest.mark.parametrize("parts", [("test", "train"), ("b/images", "a/images")])
def test_rows_of_another_directory_are_not_used(read_labels, prefix, parts):
    source, other = parts
    text = f"{prefix}{other}/1.png,elm\n{prefix}{other}/2.png,elm\n{prefix}{source}/1.png,oak\n"
    assert read_labels(text, ["1.png"], source) == ["oak"]
    with pytest.raises(ValueError, match=r"no row for 2\.png"):
        read_labels(text, source=source)


@pytest.mark.parametrize("directory", ["train", "/old/train", "other", "/old/sibling"])
def test_table_of_another_directory_is_rejected(read_labels, tmp_path, directory):
    (tmp_path / "sibling").mkdir()
    with pytest.raises(ValueError, match="names the images"):
        read_labels(f"{directory}/1.png,oak\n{directory}/2.png,ash", source="test")


def test_absolute_paths_survive_moving_the_source(read_labels):
    assert read_labels("/old/name/1.png,oak\n/old/name/2.png,ash") == ["oak", "ash"]


@pytest.mark.parametrize(
    "text",
    [
        "filename, ash, elm, oak\n1.png, 0, 0, 1\n2.png, 1, 0, 0",
        "Title\nphoto,ash,oak\n9,1.0,0.0\n1,0.0,1.0\n2,1.0,0.0",
        ",scan,ash,oak,group\n0,1.png,False,True,s\n1,2.png,True,False,t",
        "scan,ash,oak,Notes\n1.png,0.0e+00,1.0e+00,blurred\n2.png,1.0e+00,0.0e+00,",
        "scan;ash;oak\n1.png;;1\n2.png;1;",
    ],
)
def test_one_hot_columns_give_labels(read_labels, text):
    assert read_labels(text) == ["oak", "ash"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("file,ash,oak\n1.png,1,1\n2.png,1,0", "row 2 .* exactly one"),
        ("file,ash,oak\n1.png,0,1\n2.png,0,0", "row 3 .* exactly one"),
        ("file,wood,wet,dry\n1.png,oak,0,1\n2.png,ash,1,0", "no column called label"),
        ("file,is_train,is_test\n1.png,0,1\n2.png,1,0", "no column called label"),
        ("file,ash,oak\n1.png,0,1\n2.png,0.8,0.2", r"row 3 holds '0\.8'"),
        ("1.png,0,1\n2.png,1,0", "no header"),
    ],
)
def test_binary_columns_that_are_not_one_hot_classes_are_rejected(read_labels, text, message):
    with pytest.raises(ValueError, match=message):
        read_labels(text)


@pytest.mark.parametrize("line", ["{} {}", "{}   {} ", '"{}" "{}"', "/my set/{} {}", "{}\t{}"])
def test_path_label_list_allows_spaces_in_paths(read_labels, line):
    names = ["red oak/a (1).png", "ash/b, c.png"]
    text = "\n".join(line.format(name, label) for label, name in enumerate(names))
    assert read_labels(text, names) == ["0", "1"]


def test_file_name_in_a_comment_does_not_select_the_space_delimiter(read_labels):
    text = "image,label,notes\na,oak,same as b.png\nb,ash,"
    assert read_labels(text, ["a.png", "b.png"]) == ["oak", "ash"]


def test_two_candidate_group_columns_are_ambiguous(read_labels):
    with pytest.raises(ValueError, match="slide, patient"):
        read_labels("file,slide,patient\n1.png,a,p\n2.png,b,p", role="group")


def test_escaped_formulas_round_trip(read_labels):
    names = ["-a/1.png", "=b/1.png", "c/1.png", "d/1.png"]
    labels = ["-20C", "+1", "'@x", "'tis"]
    assert read_labels(to_csv(pd.DataFrame({"image": names, "label": labels})), names) == labels


@pytest.mark.parametrize("cell", ['"' + "10," * 50_000 + '"', "," * 2000], ids=["quoted", "bare"])
def test_one_wide_row_does_not_pad_the_others(read_labels, cell):
    text = "file,label\n1.png,oak\n2.png,ash\n" + "absent.png,elm\n" * 2000 + f"z.png,{cell}"
    read_labels(text)  # Imports are not measured.
    tracemalloc.start()
    read_labels(text)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 100 * len(text)


def test_pattern_captures_labels_and_groups():
    names = ["x/oak_s1_2.png", "y/ash_s2_2.png"]
    assert resolve_spec("^[a-z]+", names, "label") == ["oak", "ash"]
    assert resolve_spec(r"(.)/.*_(s\d)", names, "group") == ["x s1", "y s2"]
    assert resolve_spec(r"(?P<label>.+)_(?P<group>s\d)", names, "group") == ["s1", "s2"]


@pytest.mark.parametrize(
    ("pattern", "message"), [("*_s", "no regular"), ("oak", "not match y/ash"), (r"\d*", "nothing")]
)
def test_invalid_pattern_is_rejected(pattern, message):
    with pytest.raises(ValueError, match=message):
        resolve_spec(pattern, ["x/oak_s1_2.png", "y/ash_s2_2.png"], "label")
