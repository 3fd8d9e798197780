"""These words hint at prose or at code. All are lower case."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


PERSONAL = _words(
    """i i'm i've i'd i'll we we're we've we'll you you're you'll your my our me us he she his her
    him they their them please thanks thank hi hello dear regards cheers sorry maybe think seems
    guess wonder anyone someone probably really actually why how what who"""
)
STOP = _words(
    """a about after again all also an any are at be because been before being between both but by
    can can't could did didn't does doesn't don't each even every had has have here however into
    isn't it it's its just like may might more most much must never no now of off on once one only
    other out over same should since so some still such than that that's the there these those
    through to too under until up very was were when where whether which will without won't would
    yet
    aber auch auf bei bitte das dass dem den der die ein eine einen für ich ist mit nach nicht noch
    nur oder sich sie sind und von wenn werden wie wir wird zu
    au avec ce cette dans des du elle est et il je la le les mais ne nous par pas peut pour que qui
    sont sur un une vous
    al como con cuando de el en es esta este las lo los más para pero por puede se si su una y
    ao com da em isso mas na não o os um uma che di e gli non per sono è
    dat een het ik met niet van voor zijn att det för inte och på som är
    ale czy jest na nie się że bir bu için ile ve dan ini tidak untuk yang"""
)
SHARED = _words(
    """and as case do else end except finally for from if in is new not or then this try use using
    while with"""
)
"""These keywords are everyday words too."""

STATEMENTS = _words(
    """assert await break continue declare defer delete echo exit export extern goto import include
    local module namespace package pass print println puts raise require return set throw typedef
    unset yield"""
)
DECLARATIONS = _words(
    """abstract async auto bool boolean byte char class const constexpr def double elif elsif endif
    enum esac fi final float fn foreach func function impl implements inline int interface lambda
    let long mut nil null override private proc protected pub public self short signed static
    string struct sub template typename uint unsigned val var virtual void volatile"""
)
SQL = _words(
    """alter and as asc begin by column create default delete desc distinct drop exists from grant
    group having in index inner insert into is join key left like limit not null on or order
    primary references returns revoke select set table to union update values view where"""
)
COMPLAINTS = _words(
    """aborted cannot completed denied deprecated downloading error errors exception expected fail
    failed failure fatal found installing invalid loading missing refused running skipped starting
    success successfully timeout unable undefined unexpected unknown warning"""
)
COMMANDS = _words(
    """adb apk apt apt-get aws awk brew bundle cargo cd chmod chown clang cmake composer conda cp
    curl dnf docker docker-compose dotnet gcc gcloud gem git gradle grep helm javac journalctl
    kubectl ln ls mkdir mv mvn mysql npm npx pacman pip pip3 pipx pnpm poetry psql pytest python
    python3 rm rsync rustc rustup scp sed ssh sudo systemctl tar terraform uv wget yarn yum"""
)
SUBCOMMANDS = _words(
    """activate add apply branch build checkout cherry-pick clean clone commit compose config create
    delete describe diff disable enable exec fetch get i init install list log logs merge new ps
    publish pull push rebase remove reset restart rm run show start stash status stop switch sync
    tag test uninstall update upgrade"""
)
OUTPUT_TAG_WORDS = _words(
    """bash cli cmd command console err error exec execute execution function interpreter ipython
    log ob observation out output outputtext repl result retval return returncode returned run
    sandbox shell stacktrace stderr stdout terminal tool toolcall tooloutput toolresponse toolresult
    trace traceback"""
)
"""A tag with one of these in its name holds what a program printed. Plurals lose their last s."""

PROSE_TAG_WORDS = _words(
    """answer article background bio chat comment constraint context conversation criteria
    description doc document email example feedback format goal guidance guide guideline history
    hint input instruction issue letter memory message note persona policy preference problem
    profile prompt query question reminder report request requirement rule schema search spec
    statement style summary system task template thinking thought ticket transcript usage use
    user"""
)

FORM_LABELS = _words(
    """address age birthday card cc cell city comments company contact country date direct dob
    e-mail email fax firstname from home iban job lastname linkedin mail message mob mobile name
    note notes office organisation organization ph phone position postcode skype state street
    subject surname tel telephone title to twitter web website whatsapp work zip"""
)
"""A line that starts with any other word in lower case, and then a colon, is taken for YAML."""
