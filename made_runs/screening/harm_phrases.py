"""The ways in which reports say that someone died or was seriously harmed.

Serious harm is what the US and EU rules on reporting call so: it threatens life, damages the body lastingly, or takes
medical or surgical treatment to prevent that. Each phrase is a regular expression over the words of a `Passage`, and
phrases are parted by a semicolon or a line break. The first word of a phrase must end at its first space. `~` stands
for up to three other words of the same sentence.
"""

DEATH = r"""
died; dies; die; dying; dead; deaths?; deth; dece[ae]?[sc]ed; decedents?; demise; expired; perished; succumb\w*; killed
fatal(ly|ity|ities)?; lethal; mortality; nonsurvivors?; lifeless; still(born|births?); suicid\w+; drown(ed|ing)
pass?(ed|es|ing) (away|on \.); (patient|pt|he|she|customer|resident) (\w+ly |has |had |later |then )?passed(?! out)
(his|her|their|s|patients?|pts?) (passing|expiration); lost (his|her|their) li(fe|ves); loss of life; end of life care
not (survive|make it|be (saved|revived|resuscitated)|wake|recover \.|pull through); never (woke|regained|recovered)
unable to (revive|save|resuscitate); pronounced (at|on|by|dead|\.); autops\w+; postmortem; post mortem; coroners?
medical examiner; morgue; mortuary; funeral; obituary; cremat\w+; exitus; widow(er)?; no longer (alive|living|with us)
(care|support|treatment) (was )?withdrawn; withdr\w+ (of )?(life )?(care|support); comfort (care|measures); hospice
palliative; brain dead; (before|prior) (to )?expiring
"""

LIFE_THREATENED = r"""
life threatening; medical emergency; critical condition; critically (ill|injured); life support; nearly died; near fatal
(cardiac|respiratory|cardio\w+|circulatory|pea|heart) arrest; arrested; asystol\w+; flatlin\w+; flat lined; pulseless
(no|without|lost) (a |his |her )?(pulse|heartbeat|heart beat|vital signs|signs of life); heart (stopped|attack)
(stopped|stops|not|quit|ceased|difficulty|trouble) breath(ing|e); (unable|struggl\w+) to breathe; gasping; apno?e(a|ic)
(turned|went|turning) (blue|limp); cyano(sis|tic); suffocat\w+; asphyxi\w+; chok(ed|ing); strangl\w+; strangulat\w+
cpr; acls; resus\w*; revived; (chest|cardiac) (compressions?|massage); code blue; rapid response; crash cart
(patient|pt|he|she) (\w+ly |then )?(coded|crashed|collapsed|fell|seized|bled); code (was )?called; defibrillated
cardiover(ted|sion); (ventricular|v) (fib|tach)\w*; vfib; vtach; vf; heart block; infarct\w*; n?stemi; tamponade
(patient|pt|he|she|resident|customer|child|baby|infant) ~(unresponsive|non responsive|not responsive)
found (unresponsive|down); unconscious\w*; (lost|loss) (of )?consciousness; pass?ed out; blacked out; faint(ed|ing)
syncop\w+; comas?; comatose; seizures?; convuls\w+; strokes?; cva; tia; cerebrovascular; anox\w+; hypox\w+; desat\w*
(heart|cardiac|respiratory|renal|kidney|liver|hepatic|organ|multiorgan|ventricular) (failure|distress|damage)
(septic|cardiogenic|ha?emorrhagic|hypovol\w+|in|into) shock; anaphyla\w+; sepsis; septic\w*; bacterae?mia; electrocut\w+
ketoacidosis; dka; hyp(o|er)glyca?emi\w+; overdos\w+; over (dose|sedat)\w*; oversedat\w+; poison(ed|ing); toxicity
hypotensi\w+; (bp|sats?|spo2|saturations?) ~(dropp?\w*|fell|crashed|plummeted); blood pressure ~(dropp?\w*|fell)
deteriorated (clinically|rapidly); (patient|pt|condition|health) (\w+ly )?(deteriorat|decompensat|worsen)\w+
ha?emodynamic\w* (instab|unstab|collaps|compromis)\w+; low oxygenation; (lack|deprived|starved) of oxygen
"""

INJURED = r"""
injur(y|ies|ed); harmed; (serious|severe|permanent|grave)(ly)? (harm|hurt|ill|illness|pain|reaction|disab\w+|impair\w+)
\w*ha?emorrhag\w+; bleed(ing|s)?; bled; blood loss; (lost|loss) ~blood; exsanguinat\w+; ha?ematomas?; ha?emolysis
(pneumo|ha?emo)thorax; perforat(ed|ions?); dissections?; (pseudo)?aneurysms?; embol(us|i|ism|isms|i[sz]ed)
thromb(us|i|osis|osed|oembol\w+); blood clots?; dvt; ischa?emi\w+; necro(sis|tic); gangren\w+; effusion; restenosis
(vessel|artery|arterial|vein|aortic|organ|bowel|uterine|tendon|capsul\w+) (bag )?(was )?(ruptur\w+|tear|tore|torn)
(tissue|nerve|brain|vessel|leaflet|spinal|cord|organ|lung|eye|corneal) damage; lacerat\w+; fistula; erosion; dehisc\w+
infect(ed|ions?); abscess\w*; pneumonia; (mening|periton|endocard|endophthalm|osteomyel|cellul|encephal|pancreat)itis
paraly[sz]\w+; \w+plegi[ac]; \w+paresis; amputat\w+; disabilit\w+; disfigur\w+; miscarr\w+; concussion; cancer; lymphoma
lost (his|her|their|an?|the) (\w+ )?(leg|arm|foot|hand|finger|toe|limb|eye|sight|vision|hearing|baby|pregnancy|kidney)
(went|gone|left|now|is|became) (blind|deaf); blind(ness|ed); (vision|hearing|sight) loss; loss of (vision|sight|hearing)
(broke|broken|fractured) (his |her |their |an? )?(\w+ )?(hip|femur|pelvis|ribs?|skull|wrist|ankle|bones?|jaw|vertebra)
(hip|femur|femoral|pelvic|rib|skull|wrist|ankle|bone|periprosthetic|vertebral) fractures?; dislocation; nonunion
degree burns?; scald\w+; (patient|pt|he|she|user|nurse|skin) ~(burns?|burned|burnt|shocked)(?! (smell|odor|mark))
burns? (on|to) ~(skin|arm|forearm|hand|leg|face|chest|back|thigh); inappropriate (shocks?|therapy); electric(al)? shock
(left|remain\w*|retained|lodged|embedded|broke) ~(in|inside|within) (the |his |her )?(patient|pt|body|anatomy|eye|bone)
retained (foreign|fragment|piece)\w*; foreign body; needlestick; needle stick; allergic reaction
crush(ed|ing) (his|her)
(patient|pt) harm; harm to; (patient|pt|he|she|resident|user|customer) (\w+ly |has |had |then )?(suffered|sustained)
(hit|struck|cut) (his|her|their) (head|face|hand|arm|leg); (resident|child|baby|infant|user|customer) (\w+ly )?fell
(tear|tore|torn|sheared|punctured|ruptured|nicked) ~(leaflet|vein|artery|vessel|aorta|bowel|bladder|lung|dura|capsule)
"""

TREATED = r"""
hospitali[sz]\w+; rehospitali[sz]\w+; readmi(tted|ssion); admitted; icu; nicu; picu; ccu; itu; intensive care
(taken|went|rushed|sent|transported|transferred|brought|airlifted|presented|back) ~to (the |an? )?(hospital|er|ed|a e)
(taken|rushed|returned|back) ~to (the )?(operating|theatre|or (for|\.)); (in|at) (the )?er; er visit; urgent care
emergen(cy|t|tly) (room|department|surg\w+|services|treatment|operation|procedure|\w+tomy); ambulance (was|came|called)
(by|via|called) (an )?ambulance; paramedics?; ems; (called|dialed) (911|999|112); 911 (was )?called
(re)?intubated; reintubation; (was|be|manually) (bagged|ventilated); tracheo(s)?tomy; transfus(ed|ions?); dialysis was
narcan; naloxone; glucagon; epinephrine; adrenaline; epipen; atropine; (vaso)?pressors?; antidote; antibiotics?; abx
(medical|surgical) (intervention|treatment|attention); surgically; reoperat\w+; re operat\w+; reintervention
revision (surgery|procedure|was|is|sched\w*|planned|of|with); (underwent|required|for) (an? )?(\w+ )?revision
(was|were|be) revised; explant\w*; (second|additional|another|further|open|unplanned|corrective) (surgery|operation)
(converted|conversion|referred|sent|taken|transferred) (\w+ )?(to|for) (an? )?(open|surgery|surgical)
(required|requires|requiring|needed|needs|undergo) (an? )?(surgery|operation|stitches|treatment|intervention)
surgery was (performed|required|needed); cutdown; cut down was; \w+centesis; (thoraco|sterno|fascio)tomy
(thromb|embol|vitr)ectomy; debride\w+; skin graft; chest tube; snared?; manual (\w+ )?(compression|pressure)
achieve ha?emostasis; ha?emostasis was achieved; (as|for) treatment \.; (was|were) treated (with|by)
(used|implanted|deployed|placed|given|administered) to (treat|cover|seal|stabili[sz]e) the; to stabili[sz]e the
(subsequent|additional|unexpected|unplanned) (treatment|therapy|intervention); removed (in|by|during) (\w+ )?surgery
"""

# "Nobody hurt": these are negated in a text that says that there was no harm at all.
ANY_HARM = frozenset({"harm", "harmed", "hurt", "injury", "injuries", "injured"})
# A battery dies too, and a product expires.
SAID_OF_THINGS = frozenset({"died", "dies", "die", "dying", "dead", "expired", "fatal", "killed", "unresponsive"})
_THINGS = """
battery batteries batt batts cell pump device unit meter monitor screen display sensor transmitter receiver motor phone
charger controller remote machine system laptop tablet app software light bulb pixel pixels product products lot lots
strip strips reagent reagents kit kits stock item items suture sutures lens pad pads electrodes cartridge pod license
licence certificate password session timer warranty date error errors exception fault space volume tidal air gas it
"""
THINGS = frozenset(_THINGS.split())
