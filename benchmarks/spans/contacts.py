"""Build contact cards, signatures, forms and address blocks, and code that looks like them.

The people and places are invented. The fit and the measurement share the layouts, and each has its
own countries, with their names, labels and ways of writing an address.
"""

import random
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice
from typing import NamedTuple

from .corpus import Case, Label, Probe, joined, labelled, some_prose


class Country(NamedTuple):
    """A `|` parts the choices. A `#` stands for a digit, and a `/ ` ends an address's line."""

    names: str
    addresses: str
    phones: str
    labels: str = "Name|Phone|E-mail|Address|Company"
    sign_offs: str = "Best regards,|Thanks,|Sincerely,|Cheers|All the best,|Many thanks"


_FITTED = [
    Country(
        "Dana K. Whitlock|Marcus Oyelaran|Dr. Lin Ferris, PhD|J. R. McAllister",
        "#### Larch Avenue/ Suite ###/ Tulsa, OK #####|PO Box ###/ RENO NV #####-####/ USA"
        "|### W #nd St Apt. #B/ Dayton/ OH/ #####|Unit #### Box ####/ DPO AE #####",
        "(5##) 555-0###|+1-4##-555-0###x###|6##.555.0###",
        "Full name|Cell|Email|Mailing address|Employer",
    ),
    Country(
        "Imogen Pryce|Mr T. O'Dwyer|Harjit Sandhu MRICS",
        "Flat #, Tanner Court/ ## Weir Road/ BRISTOL/ BS# #QT|The Old Forge/ Nether Coombe/ Devon",
        "+44 (0)20 7946 0###|07700 900###",
        "Name|Tel.|Email address|Postal address|Organisation",
    ),
    Country(
        "Jörg Eichhorn|Dipl.-Ing. Maren Voß",
        "Birkenstraße ##/ ##### Kassel|Am Hafen #a/ D-##### Bremen/ Deutschland",
        "+49 (0) 561 ### ## ##|0421/######",
        "Name|Telefon|E-Mail|Anschrift|Firma",
        "Mit freundlichen Grüßen|Viele Grüße",
    ),
    Country(
        "Maëlle Rouxel|Jean-Loup Garnier",
        "##, rue des Tanneurs/ ##### NANTES CEDEX #|Bât. C/ # bis avenue du Port/ ##### Sète",
        "02 ## ## ## ##|+33 6 ## ## ## ##",
        "Nom |Tél. |Courriel |Adresse |Société ",
        "Cordialement,|Bien à vous,",
    ),
    Country(
        "Thaís Moreira|Caio B. dos Anjos",
        "Rua das Acácias, ### - apto ##/ Boa Vista/ Recife - PE/ #####-###",
        "(81) 9####-####",
        "Nome|Telefone|E-mail|Endereço|Empresa",
        "Atenciosamente,|Abraços",
    ),
    Country(
        "Kavya Raghunathan|S. Venkat Rao",
        "No. ##/#, #th Cross/ Indira Nagar/ Mysuru - ### ###|c/o Mehta, Plot ##/ Sector ##/ PUNE",
        "+91 9#### #####",
        "Applicant|Mobile No|Email ID|Address|Firm",
    ),
    Country(
        "森田 葵|Haruto Morita",
        "〒###-####/ 仙台市青葉区#-#-##|#-##-# Aoba/ Sendai",
        "022-###-####",
    ),
]
_HELD_OUT = [
    Country(
        "Noor van der Plas|Ir. Wiebe Terpstra",
        "Molenkade ##-II/ #### KD Zwolle|Postbus ###/ #### AB  DELFT/ Nederland",
        "06-########|+31 (0)38 ### ####",
        "Naam|Telefoon|E-mailadres|Adres|Bedrijf",
        "Met vriendelijke groet,|Groeten",
    ),
    Country(
        "Íñigo Barrena|Mª Luz Cifuentes",
        "C/Olmos ##, #º izq./ ##### Soria|Avda. del Mar s/n/ ##### CÁDIZ/ España",
        "+34 6## ## ## ##",
        "Nombre|Teléfono|Correo|Dirección|Empresa",
        "Un saludo,|Atentamente",
    ),
    Country(
        "Zofia Wrzesień|mgr Olek Kruk",
        "ul. Lipowa ##/#/ ##-### Toruń",
        "56 ### ## ##",
        "Imię i nazwisko|tel.|e-mail|Adres|Firma",
        "Pozdrawiam|Z poważaniem",
    ),
    Country(
        "Tamsin Kealy|Prof. Ng Wei Jie",
        "Level #/ ##-## Wattle Pde/ GEELONG VIC ####|Blk ### Kallang Rise/ Singapore ######",
        "04## ### ###|+65 6### ####",
        "Contact person|Ph|Work email|Location|Business",
    ),
    Country(
        "Élise Thibault|Owen MacIsaac", "###-#### Rue Verte/ Laval QC  H#N #K#", "450 555-0###"
    ),
]

# A field that starts with a capital is that field's label.
_LAYOUTS = """{name}/ {job}/ {firm}/ {address}/ {phone}/ {email}/ {site}
{name}/ / {job}/ / {Phone}:/ {phone}/ / {Email}:/ {email}/ / Web:/ {site}/ / {Address}:/ {address}
{email}/ {phone}/ {name}/ {address}
{name} | {job} | {firm}/ T: {phone} | E: {email} | W: {site}/ {one_line}
{sign_off}/ {name}/ {job}, {firm}/ m. {phone}/ e. {email}
{sign_off}/ / {name}/ {email}
-- / {name} <{email}>/ {firm}/ {phone} office/ {phone} fax/ {extra}
{sign_off}/ {name}/ ________________/ {firm}/ {address}/ {email}<mailto:{email}>/ {extra}
{name}/ {firm} · {one_line}/ ☎ {phone}/ ✉ {email}
**{name}**/ *{job}*/ [{email}](mailto:{email})/ {phone}
{Name}: {name}/ {Firm}: {firm}/ {Email}: {email}/ {Phone}: {phone}/ {extra}/ {extra}
{extra}/ {Name}: {name}/ {Address}: {address}/ {Email}: {email}/ {extra}
{Name}:\t{name}/ {Email}:\t{email}/ {Phone}:\t{phone}
{Name}:      {name}/ {Phone}:     {phone}/ {Email}:     {email}/ {Address}:   {one_line}
{Name}/ {name}/ {Email}/ {email}/ {Phone}/ {phone}
- {Name}: {name}/ - {Email}: {email}/ - {Phone}: {phone}/ - {extra}
1. {Name}: {name}/ 2. {Email} (required): {email}/ 3. {Address}: {one_line}
{Name} ........ {name}/ {Email} ........ {email}/ [x] Send me the newsletter/ [ ] Call me
{Name}: ___{name}___/ {Email}: ___{email}___/ Signature: __________
| {Name} | {name} |/ |---|---|/ | {Email} | {email} |/ | {Phone} | {phone} |
name: {name}/ email: {email}/ phone: {phone}
NAME: {name}/ EMAIL: {email}/ PHONE: {phone}/ ADDRESS: {address}
From: {name} <{email}>/ Sent: 4 May 2026 09:14/ To: {email}; {email};/ Subject: RE: Order 5521
{name}, {phone}, {email} (work)/ {one_line}
{name}/ {address}
{firm}/ Attn: {name}/ {address}
Please send it to {address} and bill {email}""".split("\n")
_LAYOUTS_OF_CODE = """owner:/   name: {name}/   email: {email}
authors:/   - name: {name}/     email: {email}/     url: {site}
- name: {name}/   email: {email}/   role: admin
customer:/   email: {email}/   phone: {phone}/   address: {one_line}
server: mail/ tls: true/ sender: {email}
user: deploy/ email: {email}/ retries: 3
{{/   "name": "{name}",/   "email": "{email}"/ }}
[author]/ name = {name}/ email = {email}
ADMIN_NAME="{name}"/ ADMIN_EMAIL={email}
commit 9be41c07d2a6f3/ Author: {name} <{email}>/ Date:   Tue Feb 3 14:22:09 2026 +0100
Name: larkfield/ Version: 2.4.1/ Author-email: {email}/ License: MIT
id,name,email/ 7,{name},{email}
 name | email/ ------+-------/  {name} | {email}/ (1 row)
#!/bin/sh/ # Maintainer: {name} <{email}>/ set -eu""".split("\n")
_EXTRAS = """Date of birth: 14/02/1988|Skype: d_w_1988|Customer no.: C-20931|Budget: $4,500
|Submitted: 2026-02-03 14:22:09|Preferred contact: email|VAT ID: GB 123 4567 89|Pronouns: she/her
|Message: Please call after 5pm.|Hours: Mon-Fri 9:00-17:30|Consent: yes|[image: logo]|Guests: 2"""
_JOBS = "Systems analyst|Head of R&D|Nurse, ward 4|VP Sales (EMEA)|Software Engineer II|CEO"
_FIRMS = "Larkfield Ltd|Okoro & Sons, Inc.|NordWerk GmbH|BLUEFIN S.A.|Dept. of Physics|3Rivers LLC"
_LEAD_INS = "Here are my details:|Add this contact|New form submission|Ship to:|Who is this?"


def contact_details(rng: random.Random, count: int, fitting: bool) -> Iterator[Case]:
    """The probes are the email addresses."""
    for layout in islice(cycle(_LAYOUTS), count):
        margin = rng.choice(["", "", "", "", "", "> ", "  ", "    ", "\t"])
        line_end = rng.choice(["\n", "\n", "\n", "\r\n", "\n\n"])
        yield _case(rng, margin + layout.replace("/ ", line_end + margin), fitting, "prose")


def contacts_in_code(rng: random.Random, count: int, fitting: bool) -> Iterator[Case]:
    for layout in islice(cycle(_LAYOUTS_OF_CODE), count):
        yield _case(rng, layout.replace("/ ", "\n"), fitting, "code")


def _case(rng: random.Random, layout: str, fitting: bool, label: Label) -> Case:
    fields = _fields(rng, rng.choice(_FITTED if fitting else _HELD_OUT))
    block = labelled(layout.format_map(fields), label[0])
    before = rng.choice([labelled(""), labelled(_one_of(rng, _LEAD_INS)), some_prose(rng)])
    after = rng.choice([labelled(""), some_prose(rng)])
    gaps = [rng.choice(["\n", "\n\n"]) if side[0] else "" for side in (before, after)]
    text, mask = joined(before, gaps[0], block, gaps[1], after)
    emails = re.finditer(re.escape(fields["email"]), text)
    probes = tuple(Probe(*email.span(), label) for email in emails)
    return replace(Case.of(rng, text, mask, "contact", "mixed"), probes=probes)


def _one_of(rng: random.Random, choices: str) -> str:
    return rng.choice(choices.split("|")).strip("\n")


def _fields(rng: random.Random, country: Country) -> dict[str, str]:
    def numbered(choices: str) -> str:
        return re.sub("#", lambda _: str(rng.randrange(1, 10)), _one_of(rng, choices))

    address = numbered(country.addresses)
    labels = zip(
        ("Name", "Phone", "Email", "Address", "Firm"), country.labels.split("|"), strict=True
    )
    return dict(labels) | {
        "name": _one_of(rng, country.names),
        "job": _one_of(rng, _JOBS),
        "firm": _one_of(rng, _FIRMS),
        "address": address.replace("/ ", rng.choice(["\n", "\n", "\n ", ",\n"])),
        "one_line": address.replace("/ ", ", "),
        "phone": numbered(country.phones),
        "email": numbered(
            "d.w@lark.example|info@nord-werk.example|KayLee##@x.example|a_b@y.example"
        ),
        "site": _one_of(rng, "www.lark.example|https://nord-werk.example/team/|bluefin.example"),
        "sign_off": _one_of(rng, country.sign_offs),
        "extra": _one_of(rng, _EXTRAS),
    }
