"""The columns and markers in each survey tool's exports. Names are in the form that `simplify_name` returns."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class SurveyTool:
    """One tool's export format. Each list is a string of space-separated names."""

    name: str
    signatures: tuple[str, ...]
    """A table is from this tool if it has all the columns of any one of these lists."""
    metadata: str = ""
    """Columns that the tool generates. They are never inferred to be the id or the outcome, in any table."""
    counters: str = ""
    """Columns that number the responses. They are named like ids, but are used only if an option names them."""
    rejected: Mapping[str, str] = field(default_factory=dict)
    """By column, the values that mark a submission as rejected."""
    nested_review_keys: Mapping[str, str] = field(default_factory=dict)
    """By column of nested objects, the keys that can have those values."""
    submission_ids: str = ""
    events: str = ""
    """Columns that name a row's event (visit). An import reads one event."""
    instruments: str = ""
    """Columns that name a row's repeating instrument."""
    instances: str = ""
    """Columns that number the repetitions of an instrument or an event."""
    label_cells: str = ""
    """Cells that identify a row of labels under the header."""
    foreign_keys: tuple[tuple[str, str], ...] = ()
    """Pairs of a repeat group's column and the submissions' column that it references."""
    checkbox: str = ""
    """A pattern for the heading of a checkbox, which is exported as unchecked even if its form was never opened."""
    missing_choices: str = ""
    """Standard missing-data codes, each of which can be exported as one more choice of a checkbox field."""
    form_status: str = ""
    """A pattern for the heading of the column that ends each form."""


_KOBO_REJECTED = "notapproved validationstatusnotapproved"
_KOBO_STATUS_COLUMNS = (
    "validationstatus",
    "validationstatusuid",
    "validationstatuslabel",
    "submissionvalidationstatus",
)
_QUALTRICS_TEST_WORDS = "surveypreview surveytest spam importedspam offlinesurveypreview"
_QUALTRICS_TESTS = f"1 2 8 9 12 17 {_QUALTRICS_TEST_WORDS}"

TOOLS = (
    SurveyTool(
        "ODK Central",
        signatures=(
            "reviewstate",
            "systemreviewstate",
            "instanceid",
            "metainstanceid",
            "parentkey",
            "submissionsid",
            "system",
        ),
        metadata="key parentkey submissiondate start end instanceid instancename metainstanceid metainstancename "
        "submitterid submittername deviceid subscriberid simid formid formname reviewstate",
        rejected={"reviewstate": "rejected", "systemreviewstate": "rejected"},
        nested_review_keys={"system": "reviewstate"},
        submission_ids="instanceid metainstanceid",
        foreign_keys=(("PARENT_KEY", "KEY"), ("__Submissions-id", "__id")),
    ),
    SurveyTool(
        "SurveyCTO",
        signatures=("reviewstatus",),
        metadata="starttime endtime username userid reviewstatus enumeratorid enumeratorname",
        rejected={"reviewstatus": "rejected"},
    ),
    SurveyTool(
        "KoboToolbox",
        signatures=("uuid", "parentindex", *_KOBO_STATUS_COLUMNS),
        rejected=dict.fromkeys(_KOBO_STATUS_COLUMNS, _KOBO_REJECTED),
        nested_review_keys=dict.fromkeys(("validationstatus", "submissionvalidationstatus"), "uid label"),
        submission_ids="uuid",
        foreign_keys=(("_submission__uuid", "_uuid"), ("_parent_index", "_index")),
    ),
    SurveyTool(
        "Survey Solutions",
        signatures=("interviewkey", "interviewid", "interviewstatus"),
        metadata="interviewstatus interviewerid interviewername",
        counters="interviewid assignmentid",
        rejected={"interviewstatus": "65 125 rejectedbysupervisor rejectedbyheadquarters"},
        foreign_keys=(("interview__key", "interview__key"), ("interview__id", "interview__id")),
    ),
    SurveyTool(
        "REDCap",
        signatures=("recordid", "redcapeventname", "eventname", "redcaprepeatinstrument", "repeatinstrument"),
        events="redcapeventname eventname",
        instruments="redcaprepeatinstrument repeatinstrument",
        instances="redcaprepeatinstance repeatinstance",
        missing_choices="ni inv unk nask asku nav msk na navu np qs qi trc unc der pinf ninf",
        checkbox=r".+(___\w+| \(choice=.*\))",
        form_status=r".+_complete|Complete\?",
    ),
    SurveyTool(
        "Qualtrics",
        signatures=("responseid", "distributionchannel startdate", "responsetype startdate"),
        metadata="responseid responsename startdate enddate recordeddate recordedtime",
        counters="responseid",
        rejected={"status": _QUALTRICS_TESTS, "responsetype": _QUALTRICS_TESTS, "distributionchannel": "preview test"},
        submission_ids="responseid",
        label_cells="responseid responseset responsetype startdate externaldatareference",
    ),
    SurveyTool(
        "Qualtrics, with its other columns removed",
        signatures=("distributionchannel", "responsetype"),
        rejected={"responsetype": _QUALTRICS_TEST_WORDS, "distributionchannel": "preview test"},
    ),
    SurveyTool(
        "LimeSurvey",
        signatures=(
            "submitdate lastpage",
            "submitdate startlanguage",
            "datesubmitted lastpage",
            "datedesoumission dernierepage",
            "fechadeenvio ultimapagina",
            "datumabgeschickt letzteseite",
        ),
        metadata="submitdate datesubmitted lastpage startlanguage",
        counters="id responseid iddelareponse idderespuesta antwortid",
    ),
    SurveyTool(
        "Microsoft Forms",
        signatures=(
            "starttime completiontime",
            "heurededebut heuredefin",
            "horadeinicio horadefinalizacion",
            "startzeit fertigstellungszeit",
        ),
        metadata="completiontime",
        counters="id",
    ),
    SurveyTool(
        "SurveyMonkey",
        signatures=("respondentid collectorid",),
        metadata="collectorid",
        counters="respondentid",
        label_cells="openendedresponse",
    ),
    SurveyTool("Google Forms", signatures=("timestamp",), metadata="timestamp"),
    SurveyTool("Other web forms", signatures=("submissionid", "entryid entrydate"), counters="submissionid entryid"),
)

METADATA_COLUMNS = frozenset(name for tool in TOOLS for name in tool.metadata.split())
LABEL_CELLS = frozenset(cell for tool in TOOLS for cell in tool.label_cells.split())
MISSING_CHOICES = frozenset(code for tool in TOOLS for code in tool.missing_choices.split())
FOREIGN_KEYS = tuple(pair for tool in TOOLS for pair in tool.foreign_keys)
CHECKBOX_PATTERNS = tuple((tool.checkbox, tool.form_status) for tool in TOOLS if tool.checkbox)


def detect_tools(columns: Collection[str]) -> list[SurveyTool]:
    """Return the tools that have a signature among the simplified `columns`."""
    present = set(columns)
    return [tool for tool in TOOLS if any(present.issuperset(signature.split()) for signature in tool.signatures)]
