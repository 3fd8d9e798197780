# MOVED
from . import MAY_HOLD_A_CREDENTIAL as MAY_HOLD_A_CREDENTIAL
from . import SECRET as SECRET
from . import is_credential as is_credential
from . import is_credential_field as is_credential_field
from . import is_distinctive as is_distinctive
from . import safe_label as safe_label
from . import secret_edits as secret_edits
from . import without_secrets as without_secrets
